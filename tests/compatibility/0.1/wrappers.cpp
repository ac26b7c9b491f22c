#include "from_sources.hpp"
#include "square.hpp"

int main(int, char** argv) {
  const float values[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  float squares[8], sums[8];
  weft::aot::Context context;
  weft::aot::Model model;
  weft::aot::Workspace workspace;
  weft_tensor last = {};
  const bool failed = weft_context_create(1, context) || square_run(context, {values, 8}, {squares, 8}) ||
                      from_sources_load(argv[1], model) || weft_workspace_create(model, 1, workspace) ||
                      from_sources_run(workspace, {squares, 2, 4}, {sums, 2, 4}) ||
                      weft_workspace_output(workspace, 0, &last);
  return failed || sums[7] != 64 + 40 || last.shape[0] != 2;
}
