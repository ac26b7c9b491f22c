// Classifies a stage by the axes along which its loads move.

#include "weft/schedules/structure.h"

#include <algorithm>

#include "analysis/operands.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

// An axis that is only divided, as a filter is to find its group, leaves the index the same for a while.
bool moves_with(const Expr& index, const Axis& axis) {
  return ir::uses(
      ir::rewrite(index,
                  [&](const Expr& node) {
                    return node->op == Op::divide && ir::same(node->args[0], axis) ? ir::integer(0) : node;
                  }),
      axis);
}

bool moves_with_any(const Expr& index, const std::vector<Axis>& axes) {
  return std::ranges::any_of(axes, [&](const Axis& axis) { return moves_with(index, axis); });
}

std::vector<Expr> operands_of(const Stage& reduction) {
  std::vector<Expr> loads = loads_in(guarded_terms(reduction).terms);
  std::erase_if(loads, [&](const Expr& load) { return !moves_with_any(load, reduction.reduction_axes); });
  return loads;
}

// Whether results along some axis read other elements of `own` and the same elements of `shared`.
bool shares(const Stage& stage, const Expr& own, const Expr& shared) {
  return std::ranges::any_of(
      stage.axes, [&](const Axis& axis) { return moves_with(own, axis) && !moves_with(shared, axis); });
}

bool any_pair(const std::vector<Expr>& loads, const std::function<bool(const Expr&, const Expr&)>& test) {
  return std::ranges::any_of(loads, [&](const Expr& a) {
    return std::ranges::any_of(loads, [&](const Expr& b) { return a.node() != b.node() && test(a, b); });
  });
}

bool has_index(const std::vector<Expr>& loads, const std::function<bool(const Expr&)>& test) {
  return std::ranges::any_of(loads, [&](const Expr& load) { return std::ranges::any_of(load->args, test); });
}

}  // namespace

bool is_matrix_product(const Stage& stage) {
  return stage.reducer && any_pair(operands_of(stage), [&](const Expr& a, const Expr& b) {
           return shares(stage, a, b) && shares(stage, b, a);
         });
}

Structure structure_of(const Stage& stage) {
  if (stage.kind == StageKind::script) return Structure::script;
  if (!stage.reducer) {
    const std::vector<Expr> loads = loads_in(stage.values);
    if (has_index(loads, [](const Expr& index) { return !loads_in({index}).empty(); }))
      return Structure::gather;
    const auto of_one_tensor = [](const Expr& a, const Expr& b) { return a->tensor == b->tensor; };
    return any_pair(loads, of_one_tensor) ? Structure::stencil : Structure::map;
  }
  if (is_matrix_product(stage)) return Structure::contraction;
  const std::vector<Expr> operands = operands_of(stage);
  const auto is_window = [&](const Expr& index) {
    return moves_with_any(index, stage.axes) && moves_with_any(index, stage.reduction_axes);
  };
  if (has_index(operands, is_window)) return Structure::stencil;
  const auto is_shared = [&](const Expr& a, const Expr& b) { return shares(stage, a, b); };
  return any_pair(operands, is_shared) ? Structure::contraction : Structure::reduction;
}

bool is_contraction(const Operator& op) {
  const auto has = [&](const std::function<bool(const Stage&)>& test) {
    return std::ranges::any_of(op.stages(), [&](const StagePtr& stage) { return test(*stage); });
  };
  return op.outputs().size() == 1 &&
         !has([](const Stage& stage) { return stage.kind == StageKind::script; }) &&
         has([](const Stage& stage) {
           return stage.reducer && structure_of(stage) == Structure::contraction;
         });
}

}  // namespace weft
