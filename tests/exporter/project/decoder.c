/* A layer of a language model, with halves, four-bit weights and a cache that the workspace keeps. */
#include "decoder.h"

#include "check.h"

enum { tokens = 12, width = 64, result_width = 32, head_size = 16 };

static uint16_t halves[tokens][width];
static float floats[tokens][width], expected[tokens][result_width];

static float value_of(uint16_t half) {
  const int exponent = half >> 10 & 31, fraction = half & 1023;
  const float magnitude =
      exponent == 0 ? fraction * 0x1p-24f : (1024 + fraction) * 0x1p-25f * (1 << exponent);
  return half >> 15 ? -magnitude : magnitude;
}

static void check_step(weft_workspace* workspace, int first, int count, weft_dtype type) {
  uint16_t results[tokens][result_width];
  int32_t last = first + count - 1, total = first + count;
  const weft_tensor x = {type == WEFT_F16 ? (void*)halves[first] : floats[first], type, 3, {1, count, width}};
  const weft_tensor last_key = {&last, WEFT_I32, 1, {1}}, length = {&total, WEFT_I32, 1, {1}};
  const weft_tensor y = {results, WEFT_F16, 3, {1, count, result_width}};
  OK(decoder_run(workspace, &x, &last_key, &length, &y));
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < result_width; ++j) {
      const float error = value_of(results[i][j]) - expected[first + i][j];
      CHECK(error < 2e-3f && error > -2e-3f);
    }
  }
}

void check_decoder(void) {
  read_whole("decoder_x.raw", halves, sizeof(halves));
  read_whole("decoder_y.raw", expected, sizeof(expected));
  for (int i = 0; i < tokens * width; ++i)
    floats[i / width][i % width] = value_of(halves[i / width][i % width]);
  weft_model* model;
  weft_workspace *workspace, *other;
  OK(decoder_load("decoder.weft/decoder.weights", &model));
  OK(weft_workspace_create(model, 2, &workspace));
  OK(weft_workspace_create(model, 1, &other));
  check_step(workspace, 0, 9, WEFT_F16);
  check_step(workspace, 9, 1, WEFT_F32);

  for (int index = 0; index < 2; ++index) {
    float cache[10 * head_size];
    weft_tensor state = {NULL, WEFT_F32, 0, {0}};
    OK(weft_workspace_get_state(workspace, index, &state));
    CHECK(state.rank == 4 && state.shape[2] == 10 && state.shape[3] == head_size);
    state.data = cache;
    OK(weft_workspace_get_state(workspace, index, &state));
    OK(weft_workspace_set_state(other, index, &state));
  }
  check_step(other, 10, 2, WEFT_F16);
  check_step(workspace, 10, 1, WEFT_F16);
  OK(weft_workspace_reset(workspace));
  check_step(workspace, 0, tokens, WEFT_F32);
  weft_workspace_destroy(other);
  weft_workspace_destroy(workspace);
  weft_model_destroy(model);
}
