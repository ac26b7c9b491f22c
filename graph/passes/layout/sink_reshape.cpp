// Moves a reshape from before an elementwise operator to after it.

#include <algorithm>

#include "passes/layout/sinking.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/stage.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/elementwise.h"

namespace weft {

std::optional<Values> sink_reshape(const Node& node) {
  const std::vector<Dim>& shape = node.results[0].extents;
  const auto reshape = std::ranges::find_if(node.inputs, [&](const Value& input) {
    const Node& maker = *input.node();
    return maker.is("reshape") && !maker.known_at_load && has_sizes_of(maker.inputs[0], shape) &&
           has_sizes_of(input, maker.inputs[0].extents()) && same_extents(input.extents(), shape) &&
           maker.inputs[0].node()->op && !maker.inputs[0].node()->is("transpose");
  });
  if (reshape == node.inputs.end() || !is_injective(*node.op)) return std::nullopt;

  const Operator op = flatten(*node.op);
  std::vector<Value> inputs = node.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_scalar = volume(inputs[i].extents()).as_integer() == 1 && volume(shape).as_integer() != 1;
    if (!is_scalar && !is_elementwise_in(op, i)) return std::nullopt;
    inputs[i] =
        reshaped(inputs[i], is_scalar ? std::vector<Dim>() : reshape->node()->inputs[0].extents(), node.name);
  }
  const Expr& value = op.outputs()[0].stage()->values[0];
  const auto element_rule = [&](const ops::Elements& elements) {
    return ir::rewrite(value, [&](const Expr& expr) {
      return expr->op == Op::load
                 ? elements[std::ranges::find(op.inputs(), expr->tensor) - op.inputs().begin()]
                 : expr;
    });
  };
  // An operator that uses its position other than to read there, or reads at positions that are data, would
  // mean something else in another shape.
  ops::Elements placeholders;
  for (const Value& input : inputs) placeholders.push_back(ir::load(weft::input("x", input.dtype(), {}), {}));
  const bool reads_by_data = ir::contains(value, [](const Expr& expr) {
    return expr->op == Op::load &&
           !std::ranges::all_of(expr->args, [](const Expr& index) { return index->is_index; });
  });
  if (reads_by_data || ir::contains(element_rule(placeholders), [](const Expr& expr) {
        return expr->op == Op::variable || expr->op == Op::size;
      })) {
    return std::nullopt;
  }
  const Operator moved = ops::map(op.name(), types_of(inputs), element_rule).with_kind("");
  return reshaped(call(moved, inputs, node.name), shape, reshape->node()->name);
}

}  // namespace weft
