/* The least program around a compiled image classifier. deployment.py times it from start to exit. */
#include <stdio.h>

#include "model.h"

static float pixels[3 * 224 * 224];
static float scores[1000];

/* Takes the weights' path. Reads the image from its input, and writes the scores. */
int main(int argc, char** argv) {
  const weft_tensor image = {pixels, WEFT_F32, 4, {1, 3, 224, 224}};
  const weft_tensor logits = {scores, WEFT_F32, 2, {1, 1000}};
  weft_model* model;
  weft_workspace* workspace;
  if (argc != 2 || fread(pixels, sizeof(pixels), 1, stdin) != 1) return 2;
  if (model_load(argv[1], &model) || weft_workspace_create(model, 0, &workspace) ||
      model_run(workspace, &image, &logits)) {
    fprintf(stderr, "%s\n", weft_last_error());
    return 1;
  }
  return fwrite(scores, sizeof(scores), 1, stdout) == 1 ? 0 : 1;
}
