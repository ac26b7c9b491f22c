/* Runs every check, and prints the target that each library chose. */

#include "check.h"
#include "conv.h"
#include "demanding_relu.h"
#include "network.h"
#include "product.h"

int main(void) {
  check_kernels();
  check_models();
  check_integers();
  check_decoder();
  check_wrappers();
  printf("%s %s %s %s\n", product_target(), conv_target(), network_target(),
         demanding_relu_target() ? demanding_relu_target() : "none");
  return 0;
}
