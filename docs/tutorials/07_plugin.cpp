// A plugin's own operator inside an ONNX model. The plugin is plugin/min_max.cpp, and the model is
//
//   positive = Abs(x)
//   low, high = example.MinMax(positive)

#include "weft/graph/plugin.h"

#include <iostream>
#include <stdexcept>

#include "weft/graph/session.h"

using namespace weft;

namespace {

void check(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

}  // namespace

int main() {
  // This is what `--plugin` does. The build gives both paths.
  const Extensions extensions = load_plugin(MIN_MAX_PLUGIN);
  const OnnxModel model = OnnxModel::load(MIN_MAX_MODEL, extensions.converters);

  // Both nodes become one kernel, so `positive` is never written to the workspace.
  const Graph fused = optimize(model.graph({{"x", {2, 3}}}), extensions.options());
  std::cout << to_string(fused);
  const Program program = lower(fused, extensions.options());
  check(program.steps.size() == 1 && std::get<step::Call>(program.steps[0]).name == "magnitude + extremes",
        "the nodes were not fused");

  // The number of rows is symbolic. A session compiles for each size that it meets, once.
  const Session session(model, extensions.options());
  const std::vector<Buffer> two = session({Buffer::of<float>({2, 3}, {1, -5, 3, -2, 8, -9})});
  check(two[0].to_vector<float>() == std::vector<float>{1, 2}, "wrong minima");
  check(two[1].to_vector<float>() == std::vector<float>{5, 9}, "wrong maxima");
  check(session({Buffer::of<float>({1, 3}, {-7, 4, 6})})[1].values<float>()[0] == 7,
        "wrong for another size");
}
