// Finds the strides with which a compute stage's axes step through its operands.

#include "planner/access_pattern.h"

#include <algorithm>

#include "weft/dsl/facts.h"

namespace weft {

AccessPattern::AccessPattern(const Stage& stage) {
  const Facts facts = Facts().with_axes(stage.axes).with_axes(stage.reduction_axes);
  const auto widen = [&](DType type) {
    widest_ = size_in_bytes(type) > size_in_bytes(widest_) ? type : widest_;
  };
  for (const Expr& value : stage.values) {
    widen(value.dtype());
    ir::visit(value, [&](const Expr& node) {
      if (node->op != Op::load) return;
      widen(node.dtype());
      Expr offset = ir::integer(0);
      for (size_t axis = 0; axis < node->args.size(); ++axis) {
        offset = ir::make(Op::add, i32,
                          {ir::make(Op::multiply, i32, {offset, node->tensor.dim(axis)}), node->args[axis]});
      }
      offsets_.push_back(facts.simplify(offset));
    });
  }
}

std::optional<int64_t> AccessPattern::stride(const Expr& offset, const Axis& axis) {
  if (!ir::uses(offset, axis)) return 0;
  const Expr next = ir::substitute(offset, {{axis, axis + 1}});
  return Facts().simplify(ir::make(Op::subtract, i32, {next, offset})).as_integer();
}

int AccessPattern::vector_cost(const Axis& axis) const {
  constexpr int gather_cost = 8;
  int cost = 0;
  for (const Expr& offset : offsets_)
    cost += std::abs(stride(offset, axis).value_or(2)) <= 1 ? 1 : gather_cost;
  return cost;
}

bool AccessPattern::runs_on(const Axis& outer, const Axis& inner) const {
  const std::optional<int64_t> extent = inner.extent().as_integer();
  // With a named size, only a tensor that the run walks through shows that its length cannot overflow.
  const auto moves = [&](const Expr& offset) { return stride(offset, inner) == 1; };
  if (!extent || (!outer.extent().as_integer() && std::ranges::none_of(offsets_, moves))) return false;
  return outer.extent().as_integer() == 1 || std::ranges::all_of(offsets_, [&](const Expr& offset) {
           const std::optional<int64_t> step = stride(offset, inner);
           return step && stride(offset, outer) == *step * *extent;
         });
}

bool AccessPattern::is_reused(const Axis& axis, const Axis& along) const {
  return std::ranges::any_of(
      offsets_, [&](const Expr& offset) { return ir::uses(offset, along) && !ir::uses(offset, axis); });
}

bool AccessPattern::is_transposed(const Axis& outer, const Axis& inner) const {
  return std::ranges::any_of(
      offsets_, [&](const Expr& offset) { return stride(offset, outer) == 1 && stride(offset, inner) > 1; });
}

int64_t likely_extent(const Axis& axis) { return axis.extent().as_integer().value_or(256); }

int64_t likely_count(const std::vector<Axis>& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count = std::min(count * likely_extent(axis), max_elements);
  return count;
}

int64_t operation_count(const Stage& stage) {
  int64_t count = 0;
  for (const Expr& value : stage.values) {
    ir::visit(value, [&](const Expr& node) {
      if (node->is_index || (node->args.empty() && node->op != Op::load)) return;
      if (node->op >= Op::exp) {
        count += 16;
      } else {
        count += node->op == Op::divide || node->op == Op::sqrt || node->op == Op::pick ? 6 : 1;
      }
    });
  }
  return count;
}

}  // namespace weft
