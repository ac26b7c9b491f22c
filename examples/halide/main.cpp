// Softens an image with the model, and measures the result with the Halide library.

#include <HalideBuffer.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "longest_runs.h"
#include "soften.h"

namespace {

void check(weft_status status) {
  if (status == WEFT_OK) return;
  std::fprintf(stderr, "%s\n", weft_last_error());
  std::exit(1);
}

}  // namespace

int main() {
  float pixels[2][8] = {{-4, 0, 3, 3, 3, 0, 0, 0}, {0, 0, 0, 0, 0, 6, 0, 0}};
  float softened[2][8];

  weft_model* model = nullptr;
  weft_workspace* workspace = nullptr;
  check(soften_load(WEIGHTS, &model));
  check(weft_workspace_create(model, /*threads=*/2, &workspace));
  const weft_tensor image = {pixels, WEFT_F32, 2, {2, 8}};
  const weft_tensor result = {softened, WEFT_F32, 2, {2, 8}};
  check(soften_run(workspace, &image, &result));
  weft_workspace_destroy(workspace);
  weft_model_destroy(model);

  Halide::Runtime::Buffer<int> lengths(2);
  if (longest_runs(Halide::Runtime::Buffer<float>(softened), 0.5F, lengths) != 0) return 1;

  std::printf("softened:");
  for (const float value : softened[0]) std::printf(" %ld", std::lround(value));
  std::printf("\nlongest runs: %d %d\n", lengths(0), lengths(1));
}
