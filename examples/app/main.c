/* Finds the vertical edges of a bright bar: a model measures them, and a kernel lists them. */
#include <stdio.h>
#include <stdlib.h>

#include "edges.h"
#include "find_peaks.h"

static void check(weft_status status) {
  if (status == WEFT_OK) return;
  fprintf(stderr, "%s\n", weft_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  float pixels[6][8] = {{0}};
  for (int row = 0; row < 6; ++row) pixels[row][3] = 1;

  weft_model* model;
  weft_workspace* workspace;
  check(edges_load(argc > 1 ? argv[1] : WEIGHTS, &model));
  check(weft_workspace_create(model, /*threads=*/1, &workspace));

  float strengths[4][6];
  const weft_tensor image = {pixels, WEFT_F32, 4, {1, 1, 6, 8}};
  const weft_tensor edges = {strengths, WEFT_F32, 2, {4, 6}};
  check(edges_run(workspace, &image, &edges));

  int32_t columns[4][6];
  int32_t counts[4];
  const weft_tensor found = {columns, WEFT_I32, 2, {4, 6}};
  const weft_tensor count = {counts, WEFT_I32, 1, {4}};
  check(find_peaks_run(/*context=*/NULL, &edges, &found, &count));

  printf("edges in columns:");
  for (int i = 0; i < counts[0]; ++i) printf(" %d", columns[0][i]);
  printf("\n");

  weft_workspace_destroy(workspace);
  weft_model_destroy(model);
  return 0;
}
