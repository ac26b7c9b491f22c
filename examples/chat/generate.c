/* generate MOST END TOKEN...: continues the tokens with the likeliest ones, a line each, until END. */

#include <stdio.h>
#include <stdlib.h>

#include "llm.h"

static void require(int holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "generate: %s\n", problem ? problem : weft_last_error());
  exit(1);
}

/* The workspace remembers all tokens so far, so only the last `count` of the `total` are given. */
static int64_t next_token(weft_workspace* workspace, int64_t* tokens, int64_t count, int64_t* ones,
                          int64_t total) {
  const weft_tensor ids = {tokens, WEFT_I64, 2, {1, count}}, mask = {ones, WEFT_I64, 2, {1, total}};
  weft_tensor logits;
  require(llm_infer(&ids, &mask, &logits) == WEFT_OK, NULL);
  const int64_t words = logits.shape[2];
  logits.data = malloc(count * words * sizeof(float));
  require(logits.data != NULL, "out of memory");
  require(llm_run(workspace, &ids, &mask, &logits) == WEFT_OK, NULL);

  const float* last = (const float*)logits.data + (count - 1) * words;
  int64_t best = 0;
  for (int64_t word = 1; word < words; ++word) best = last[word] > last[best] ? word : best;
  free(logits.data);
  return best;
}

int main(int argc, char** argv) {
  require(argc > 3 && atoi(argv[1]) >= 0, "usage: generate MOST END TOKEN...");
  const int64_t given = argc - 3, most = given + atoi(argv[1]), end = atoi(argv[2]);
  int64_t* tokens = malloc(most * sizeof(int64_t));
  int64_t* ones = malloc(most * sizeof(int64_t));
  require(tokens != NULL && ones != NULL, "out of memory");
  for (int64_t i = 0; i < given; ++i) tokens[i] = atoi(argv[3 + i]);
  for (int64_t i = 0; i < most; ++i) ones[i] = 1;

  weft_model* model = NULL;
  weft_workspace* workspace = NULL;
  require(llm_map(WEIGHTS, &model) == WEFT_OK, NULL);
  require(weft_workspace_create(model, /*threads=*/0, &workspace) == WEFT_OK, NULL);
  for (int64_t seen = 0, total = given; total < most; seen = total++) {
    tokens[total] = next_token(workspace, tokens + seen, total - seen, ones, total);
    if (tokens[total] == end) break;
    printf("%lld\n", (long long)tokens[total]);
    fflush(stdout);
  }
  weft_workspace_destroy(workspace);
  weft_model_destroy(model);
  free(tokens);
  free(ones);
  return 0;
}
