// Reads from a node's definition which element it copies.

#include "passes/transformer/views.h"

#include <algorithm>
#include <cmath>

#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"

namespace weft {

Expr flat_position(const std::vector<Dim>& shape, const std::vector<Expr>& indices) {
  Expr position = ir::integer(0);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = ir::make(Op::add, i32, {ir::make(Op::multiply, i32, {position, shape[axis]}), indices[axis]});
  return position;
}

std::optional<std::vector<Expr>> source_indices(const Node& node, const std::vector<Expr>& indices) {
  const bool moves = node.is("reshape") || node.is("transpose") || node.is("slice") || node.is("broadcast");
  if (!moves || std::ranges::any_of(node.sizes, is_from_data)) return std::nullopt;
  std::vector<Expr> source(node.inputs[0].rank());
  if (node.is("reshape")) {
    Expr rest = flat_position(node.results[0].extents, indices);
    for (size_t axis = source.size(); axis-- > 0;) {
      const Dim& extent = node.inputs[0].extents()[axis];
      source[axis] = axis == 0 ? rest : rest % extent;
      rest = rest / extent;
    }
    return source;
  }
  const Stage& stage = *node.op->outputs()[0].stage();
  if (stage.values[0]->op != Op::load) return std::nullopt;
  ir::Substitution values;
  for (size_t i = 0; i < node.sizes.size(); ++i) values.emplace(node.op->size_dims()[i], node.sizes[i]);
  for (size_t axis = 0; axis < indices.size(); ++axis) values.emplace(stage.axes[axis], indices[axis]);
  for (size_t axis = 0; axis < source.size(); ++axis)
    source[axis] = ir::substitute(stage.values[0]->args[axis], values);
  return source;
}

std::optional<double> constant_number(const Value& value) {
  const std::optional<Expr> number = is_float(value.dtype()) ? scalar_value(value) : std::nullopt;
  return number ? std::optional((*number)->real) : std::nullopt;
}

Value unrounded(const Value& value) {
  const Value half = half_source(value);
  const bool is_rounded = half.defined() && half.node()->is("cast") && half.node()->inputs[0].dtype() == f32;
  return is_rounded ? unrounded(half.node()->inputs[0]) : value;
}

std::optional<Scaled> as_scaled(const Value& value) {
  const Node& node = *value.node();
  const bool divides = node.is("divide");
  if (!divides && !node.is("multiply")) return std::nullopt;
  for (size_t side = 0; side < (divides ? 1 : 2); ++side) {
    const std::optional<double> number = constant_number(node.inputs[1 - side]);
    if (number && std::isnormal(static_cast<float>(*number)) && node.inputs[side].rank() == value.rank())
      return Scaled{node.inputs[side], divides ? 1 / *number : *number};
  }
  return std::nullopt;
}

}  // namespace weft
