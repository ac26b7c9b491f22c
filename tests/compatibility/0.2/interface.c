/* The argument is the weights of offset.onnx. */
#include <stdio.h>
#include <stdlib.h>

#include "offset.h"
#include "slope.h"

#define CHECK(holds) check(holds, #holds)

static void check(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s (%s)\n", what, weft_last_error());
  exit(1);
}

static void gradient(void) {
  float values[3] = {1, 2, 3}, results[3];
  const weft_tensor x = {values, WEFT_F32, 1, {3}}, d_x = {results, WEFT_F32, 1, {3}};
  CHECK(slope_run(NULL, &x, &x, &d_x) == WEFT_OK && results[2] == 18);
}

static void open_sizes(const char* weights) {
  float values[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, results[12];
  weft_model* model;
  weft_workspace* workspace;
  CHECK(offset_map(weights, &model) == WEFT_OK && weft_workspace_create(model, 1, &workspace) == WEFT_OK);
  for (int rows = 1; rows <= 3; ++rows) {
    weft_tensor x = {values, WEFT_F32, 2, {rows, 4}}, y;
    CHECK(offset_infer(&x, &y) == WEFT_OK && y.shape[0] == rows);
    y.data = results;
    CHECK(offset_run(workspace, &x, &y) == WEFT_OK && results[4 * rows - 1] == 4 * rows + 40);
  }
  weft_workspace_destroy(workspace);
  weft_model_destroy(model);
}

int main(int argc, char** argv) {
  CHECK(argc == 2 && WEFT_F16 == 11 && WEFT_BF16 == 12);
  gradient();
  open_sizes(argv[1]);
  return 0;
}
