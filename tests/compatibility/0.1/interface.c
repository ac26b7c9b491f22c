/* The arguments are the stored weights of offset.onnx, and new ones of custom.onnx. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "custom.h"
#include "offset.h"
#include "plain.h"
#include "product.h"
#include "scheduled.h"
#include "square.h"
#include "tuned.h"

#define CHECK(holds) check(holds, #holds)

static void check(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s (%s)\n", what, weft_last_error());
  exit(1);
}

/* Bindings in other languages copy these. */
static void numbers(void) {
  const int statuses[] = {WEFT_OK,          WEFT_BAD_ARGUMENT, WEFT_FAILED_CHECK, WEFT_UNSUPPORTED_CPU,
                          WEFT_BAD_WEIGHTS, WEFT_OUT_OF_MEMORY};
  const int types[] = {WEFT_BOOL, WEFT_I8,  WEFT_I16, WEFT_I32, WEFT_I64, WEFT_U8,
                       WEFT_U16,  WEFT_U32, WEFT_U64, WEFT_F32, WEFT_F64};
  for (int i = 0; i < 6; ++i) CHECK(statuses[i] == i);
  for (int i = 0; i < 11; ++i) CHECK(types[i] == i);
  CHECK(WEFT_MAX_RANK == 8 && sizeof(weft_tensor) == 80);
  CHECK(offsetof(weft_tensor, dtype) == 8 && offsetof(weft_tensor, rank) == 12 &&
        offsetof(weft_tensor, shape) == 16);
}

static void named_sizes(void) {
  float values[3] = {1, 2, 3}, results[3];
  weft_tensor x = {values, WEFT_F32, 1, {3}}, y;
  CHECK(square_infer(&x, &y) == WEFT_OK && y.shape[0] == 3 && weft_tensor_bytes(&y) == sizeof results);
  y.data = results;
  CHECK(square_run(NULL, &x, &y) == WEFT_OK && results[2] == 9);
  x.dtype = WEFT_I32;
  CHECK(square_run(NULL, &x, &y) == WEFT_BAD_ARGUMENT && strlen(weft_last_error()) > 0);
  CHECK(square_target() != NULL);
}

static void schedules(weft_context* context) {
  float ones[16 * 16], rows[12 * 16], totals[12];
  const weft_tensor x = {ones, WEFT_F32, 2, {12, 16}}, w = {ones, WEFT_F32, 2, {16, 16}};
  const weft_tensor y = {rows, WEFT_F32, 2, {12, 16}}, total = {totals, WEFT_F32, 1, {12}};
  weft_status (*const runs[])(weft_context*, const weft_tensor*, const weft_tensor*, const weft_tensor*,
                              const weft_tensor*) = {plain_run, scheduled_run, tuned_run};
  for (int i = 0; i < 16 * 16; ++i) ones[i] = 1;
  for (int i = 0; i < 3; ++i) {
    totals[11] = 0;
    CHECK(runs[i](context, &x, &w, &y, &total) == WEFT_OK && totals[11] == 2 * 15 * 16);
  }
}

static void packing(weft_context* context) {
  float values[6] = {1, 2, 3, 4, 5, 6}, results[4];
  const weft_tensor x = {values, WEFT_F32, 2, {2, 3}}, w = {values, WEFT_F32, 2, {3, 2}};
  const weft_tensor y = {results, WEFT_F32, 2, {2, 2}};
  weft_packed* packed;
  CHECK(product_pack(context, &w, &packed) == WEFT_OK);
  CHECK(product_run_packed(context, packed, &x, &y) == WEFT_OK && results[0] == 22 && results[3] == 64);
  weft_packed_destroy(packed);
}

static void models(const char* stored_weights, const char* custom_weights) {
  float values[8] = {1, 2, 3, 4, 5, 6, 7, 8}, results[8];
  weft_tensor x = {values, WEFT_F32, 2, {2, 4}}, y = {results, WEFT_F32, 2, {2, 4}}, last;
  weft_model* model;
  weft_workspace* workspace;
  CHECK(offset_load(custom_weights, &model) == WEFT_BAD_WEIGHTS);
  CHECK(offset_load(stored_weights, &model) == WEFT_OK && offset_target() != NULL);
  CHECK(weft_workspace_create(model, 1, &workspace) == WEFT_OK);
  CHECK(offset_run(workspace, &x, &y) == WEFT_OK && results[0] == 11 && results[7] == 48);
  CHECK(weft_workspace_output(workspace, 0, &last) == WEFT_OK && last.shape[1] == 4);
  weft_workspace_destroy(workspace);
  weft_model_destroy(model);

  x.rank = y.rank = 1;
  CHECK(custom_load(custom_weights, &model) == WEFT_OK);
  CHECK(weft_workspace_create(model, 0, &workspace) == WEFT_OK);
  CHECK(custom_run(workspace, &x, &y) == WEFT_OK && results[1] == 6);
  weft_workspace_destroy(workspace);
  weft_model_destroy(model);
}

int main(int argc, char** argv) {
  weft_context* context;
  CHECK(argc == 3 && weft_context_create(2, &context) == WEFT_OK);
  numbers();
  named_sizes();
  schedules(context);
  packing(context);
  models(argv[1], argv[2]);
  weft_context_destroy(context);
  return 0;
}
