/* Integer results are the same on every target. */
#include "integers.h"

#include "byte_dot.h"
#include "check.h"

static void check_quantized_model(void) {
  static uint8_t pixels[6 * 25];
  static int32_t sums[2][19 * 25];
  static int8_t quantized[2][19 * 25];
  read_whole("integers_x.raw", pixels, sizeof(pixels));
  read_whole("integers_sums.raw", sums[1], sizeof(sums[1]));
  read_whole("integers_quantized.raw", quantized[1], sizeof(quantized[1]));
  const weft_tensor x = {pixels, WEFT_U8, 4, {1, 6, 5, 5}};
  const weft_tensor y = {sums[0], WEFT_I32, 4, {1, 19, 5, 5}}, z = {quantized[0], WEFT_I8, 4, {1, 19, 5, 5}};
  weft_model* model;
  weft_workspace* workspace;
  OK(integers_load("integers.weft/integers.weights", &model));
  OK(weft_workspace_create(model, 1, &workspace));
  OK(integers_run(workspace, &x, &y, &z));
  CHECK(!memcmp(sums[0], sums[1], sizeof(sums[0])) &&
        !memcmp(quantized[0], quantized[1], sizeof(quantized[0])));
  weft_workspace_destroy(workspace);
  weft_model_destroy(model);
}

static void check_unsigned_dot_product(void) {
  uint8_t left[4] = {255, 255, 0, 128}, right[6][4];
  uint32_t sums[6];
  for (int i = 0; i < 24; ++i) right[i / 4][i % 4] = (uint8_t)(255 - i * i);
  const weft_tensor x = {left, WEFT_U8, 1, {4}}, w = {right, WEFT_U8, 2, {6, 4}},
                    y = {sums, WEFT_U32, 1, {6}};
  OK(byte_dot_run(NULL, &x, &w, &y));
  for (int i = 0; i < 6; ++i) CHECK(sums[i] == 255u * right[i][0] + 255u * right[i][1] + 128u * right[i][3]);
}

void check_integers(void) {
  check_quantized_model();
  check_unsigned_dot_product();
}
