// A plugin that adds an operator with two outputs, and lets ONNX models use it as example.MinMax.
//
// In CMake:      weft_add_plugin(min_max SOURCES min_max.cpp)
// To use it:     weft check --plugin libmin_max.so model
// To see it:     weft show --plugin libmin_max.so model/model.onnx --shape x=2x3

#include "weft/dsl/compute.h"
#include "weft/graph/plugin.h"

using namespace weft;

namespace {

// The least and greatest element of each row. It has no kind and no recipe, and needs none: passes see from
// its definition that the elementwise node before it can join its kernel.
Operator min_max(const SymbolicType& type) {
  const Tensor x = input("x", type.dtype, type.shape);
  const Axis row("row", x.dim(0));
  const Axis column("column", x.dim(1));
  const Tensor low = compute("low", row, min_over(x(row, column), column));
  const Tensor high = compute("high", row, max_over(x(row, column), column));
  return Operator("min_max", {x}, {low, high});
}

}  // namespace

WEFT_PLUGIN(extensions) {
  // For `weft ops`, and for `--op min_max --shape x=64x1000`.
  extensions.operators = extensions.operators.with(
      {"min_max",
       "The least and greatest element of each row",
       {"x"},
       {},
       [](const std::vector<SymbolicType>& inputs, const Attributes&) { return min_max(inputs[0]); }});

  extensions.converters = extensions.converters.with("example", "MinMax", [](const OnnxCall& node) {
    return node.apply(min_max(node.input(0).type()), {node.input(0)});
  });
}
