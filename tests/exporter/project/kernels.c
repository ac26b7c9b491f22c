/* Calls kernel libraries from C: results, refusals, packed weights and DLPack. */

#include <math.h>

#include "check.h"
#include "conv.h"
#include "decay.h"
#include "demanding_relu.h"
#include "keep.h"
#include "lookup.h"
#include "product.h"
#include "weft/aot/dlpack.h"

static void fill(float* values, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof(float); ++i) values[i] = (float)(rand() % 17 - 8) / 8;
}

static void check_script(weft_context* context) {
  float values[] = {1, 0, 2, 0, 0, 3};
  float kept_values[6];
  int32_t counts[3];
  weft_tensor x = {values, WEFT_F32, 2, {2, 3}};
  weft_tensor kept, count;
  OK(keep_infer(&x, &kept, &count));
  CHECK(weft_tensor_bytes(&kept) == sizeof(values) && count.dtype == WEFT_I32 && count.rank == 1 &&
        count.shape[0] == 2);
  kept.data = kept_values;
  count.data = counts;
  OK(keep_run(context, &x, &kept, &count));
  CHECK(!memcmp(kept_values, (float[]){1, 2, -1, 3, -1, -1}, sizeof(values)) && counts[0] == 2 &&
        counts[1] == 1);

  x = (weft_tensor){values, WEFT_F32, 2, {3, 2}};
  REFUSED(keep_run(context, &x, &kept, &count), WEFT_BAD_ARGUMENT,
          "output 'kept' must be f32[batch, n], here f32[3, 2], but is f32[2, 3]");
  kept = (weft_tensor){kept_values, WEFT_F32, 2, {3, 2}};
  count.shape[0] = 3;
  OK(keep_run(NULL, &x, &kept, &count));
  CHECK(!memcmp(kept_values, (float[]){1, -1, 2, -1, 3, -1}, sizeof(values)) && counts[2] == 1);

  REFUSED(keep_run(context, &x, &x, &count), WEFT_BAD_ARGUMENT, "output 'kept' overlaps input 'x'");
  REFUSED(keep_run(context, &x, &kept, NULL), WEFT_BAD_ARGUMENT, "output 'count' is null");
  REFUSED(keep_run(context, &count, &kept, &count), WEFT_BAD_ARGUMENT,
          "must be f32[batch, n], but is i32[3]");
  x.data = (char*)values + 1;
  REFUSED(keep_run(context, &x, &kept, &count), WEFT_BAD_ARGUMENT, "not aligned");
  x.data = NULL;
  REFUSED(keep_run(context, &x, &kept, &count), WEFT_BAD_ARGUMENT, "data of input 'x' is null");
  x.shape[1] = -2;
  REFUSED(keep_run(context, &x, &kept, &count), WEFT_BAD_ARGUMENT, "negative");
  x.rank = 99;
  REFUSED(keep_run(context, &x, &kept, &count), WEFT_BAD_ARGUMENT, "rank 99");
  x = (weft_tensor){NULL, WEFT_F32, 2, {3, 0}};
  OK(keep_run(context, &x, &x, &count));
  CHECK(counts[0] == 0);
}

static void check_in_place(weft_context* context) {
  float states[] = {2, 4, 0}, steps[] = {1, 1}, results[2];
  weft_tensor state = {states, WEFT_F32, 1, {2}}, x = {steps, WEFT_F32, 1, {2}},
              next = {results, WEFT_F32, 1, {2}};
  OK(decay_run(context, &state, &x, &next));
  CHECK(results[0] == 2 && results[1] == 3 && states[1] == 4);
  OK(decay_run(context, &state, &x, &state));
  CHECK(states[0] == 2 && states[1] == 3);
  REFUSED(decay_run(context, &state, &x, &x), WEFT_BAD_ARGUMENT, "output 'next' overlaps input 'x'");
  next.data = states + 1;
  REFUSED(decay_run(context, &state, &x, &next), WEFT_BAD_ARGUMENT, "output 'next' overlaps input 'state'");
}

static void check_named_sizes(weft_context* context) {
  float left[3 * 7], right[7 * 37], result[3 * 37];
  fill(left, sizeof(left));
  fill(right, sizeof(right));
  weft_tensor x = {left, WEFT_F32, 2, {3, 7}};
  weft_tensor w, y;
  for (int n = 1; n <= 37; n += 9) {
    w = (weft_tensor){right, WEFT_F32, 2, {7, n}};
    y = (weft_tensor){result, WEFT_F32, 2, {3, n}};
    OK(product_run(context, &x, &w, &y));
    for (int at = 0; at < 3 * n; ++at) {
      float sum = 0;
      for (int r = 0; r < 7; ++r) sum += left[at / n * 7 + r] * right[r * n + at % n];
      CHECK(result[at] == fmaxf(sum, 0));
    }
  }
  x.shape[0] = w.shape[1] = 100000;
  REFUSED(product_infer(&x, &w, &y), WEFT_BAD_ARGUMENT, "elements, with m = 100000, n = 100000");
  x.shape[0] = x.shape[1] = 3;
  REFUSED(product_infer(&x, &w, &y), WEFT_BAD_ARGUMENT,
          "must be f32[m, 7], here f32[3, 7], but is f32[3, 3]");
}

static void check_failures(weft_context* context) {
  int64_t entries[] = {10, 20, 30};
  uint8_t positions[] = {2, 9, 3, 9, 9};
  int64_t found[2];
  const weft_tensor table = {entries, WEFT_I64, 1, {3}};
  const weft_tensor at = {positions, WEFT_U8, 1, {5}};
  const weft_tensor y = {found, WEFT_I64, 1, {2}};
  REFUSED(lookup_run(context, &table, &at, &y), WEFT_FAILED_CHECK,
          "index 3 is out of range for axis 0 of 'int */ \"\\'");
  positions[2] = 0;
  OK(lookup_run(context, &table, &at, &y));
  CHECK(found[0] == 30 && found[1] == 10);

  float values[8] = {-1, 2, -3, 4};
  const weft_tensor from = {values, WEFT_F32, 1, {4}};
  const weft_tensor to = {values + 4, WEFT_F32, 1, {4}};
  if (demanding_relu_target()) {
    OK(demanding_relu_run(context, &from, &to));
    CHECK(values[4] == 0 && values[7] == 4);
  } else {
    REFUSED(demanding_relu_run(context, &from, &to), WEFT_UNSUPPORTED_CPU, "runs none of the targets");
  }
}

static float image[9][10][32], weights[32][32][3][3], convolved[9][10][32], plain[9][10][32];

static void convolve_plainly(void) {
  for (int at = 0; at < 9 * 10 * 32; ++at) {
    const int row = at / 320, column = at / 32 % 10, output = at % 32;
    float sum = 0;
    for (int tap = 0; tap < 9 * 32; ++tap) {
      const int dy = tap / 96, dx = tap / 32 % 3, y = row + dy - 1, x = column + dx - 1;
      if (y >= 0 && y < 9 && x >= 0 && x < 10)
        sum += image[y][x][tap % 32] * weights[output][tap % 32][dy][dx];
    }
    plain[row][column][output] = sum;
  }
}

static int convolved_rightly(void) {
  float error = 0, largest = 0;
  for (int at = 0; at < 9 * 10 * 32; ++at) {
    const float wanted = plain[at / 320][at / 32 % 10][at % 32];
    const float off = fabsf(convolved[at / 320][at / 32 % 10][at % 32] - wanted);
    if (isnan(off)) return 0;
    error = fmaxf(error, off);
    largest = fmaxf(largest, fabsf(wanted));
  }
  memset(convolved, 0, sizeof(convolved));
  return error <= 1e-4f * largest;
}

static void check_convolution(weft_context* context) {
  fill((float*)image, sizeof(image));
  fill((float*)weights, sizeof(weights));
  convolve_plainly();
  const weft_tensor x = {image, WEFT_F32, 4, {1, 9, 10, 32}};
  const weft_tensor w = {weights, WEFT_F32, 4, {32, 32, 3, 3}};
  const weft_tensor y = {convolved, WEFT_F32, 4, {1, 9, 10, 32}};
  OK(conv_run(context, &x, &w, &y));
  CHECK(convolved_rightly());

  weft_packed* packed;
  REFUSED(conv_pack(context, &x, &packed), WEFT_BAD_ARGUMENT, "input 'w' must be f32[32, 32, 3, 3]");
  OK(conv_pack(context, &w, &packed));
  memset(weights, 0, sizeof(weights));
  OK(conv_run_packed(context, packed, &x, &y));
  CHECK(convolved_rightly());
  weft_packed_destroy(packed);
}

static void check_dlpack(void) {
  float values[7];
  weft_tensor tensor = {values, WEFT_F32, 3, {2, 1, 3}};
  weft_tensor back;
  DLTensor foreign = weft_tensor_to_dlpack(&tensor);
  CHECK(foreign.data == values && foreign.dtype.code == kDLFloat && foreign.dtype.bits == 32 &&
        foreign.shape[2] == 3);
  foreign.byte_offset = sizeof(float);
  foreign.strides = (int64_t[]){3, 77, 1};
  OK(weft_tensor_from_dlpack(&foreign, &back));
  CHECK(back.data == values + 1 && back.dtype == WEFT_F32 && back.rank == 3 && back.shape[0] == 2);
  foreign.strides[2] = 2;
  REFUSED(weft_tensor_from_dlpack(&foreign, &back), WEFT_BAD_ARGUMENT, "not dense");
  foreign.dtype.bits = 8;
  REFUSED(weft_tensor_from_dlpack(&foreign, &back), WEFT_BAD_ARGUMENT, "type");
  foreign.device.device_type = kDLCUDA;
  REFUSED(weft_tensor_from_dlpack(&foreign, &back), WEFT_BAD_ARGUMENT, "not on the CPU");
}

static void check_versioned_dlpack(void) {
  float values[24];
  weft_tensor tensor = {values, WEFT_F32, 3, {2, 4, 3}};
  struct DLManagedTensorVersioned* foreign = NULL;
  OK(weft_tensor_to_dlpack_versioned(&tensor, &foreign));
  tensor.shape[1] = 0;
  const DLTensor view = foreign->dl_tensor;
  CHECK(foreign->version.major == 1 && view.data == values && view.shape[1] == 4);
  CHECK(view.strides[0] == 12 && view.strides[1] == 3 && view.strides[2] == 1);
  OK(weft_tensor_from_dlpack(&view, &tensor));
  CHECK(tensor.shape[1] == 4);
  foreign->deleter(foreign);
  tensor.rank = 9;
  REFUSED(weft_tensor_to_dlpack_versioned(&tensor, &foreign), WEFT_BAD_ARGUMENT, "rank");
}

void check_kernels(void) {
  weft_context* context;
  REFUSED(weft_context_create(-1, &context), WEFT_BAD_ARGUMENT, "threads");
  OK(weft_context_create(2, &context));
  check_script(context);
  check_in_place(context);
  check_named_sizes(context);
  check_failures(context);
  check_convolution(context);
  check_dlpack();
  check_versioned_dlpack();
  weft_context_destroy(context);
}
