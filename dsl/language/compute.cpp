// Makes a stage from axes and a formula, and checks that the formula uses only those axes.

#include "weft/dsl/compute.h"

#include <algorithm>
#include <set>

#include "language/conversion.h"
#include "language/ragged.h"
#include "weft/dsl/stage.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

void check_axes(const Stage& stage) {
  std::vector<Axis> axes = stage.axes;
  axes.insert(axes.end(), stage.reduction_axes.begin(), stage.reduction_axes.end());
  std::set<std::string> names;
  for (const Axis& axis : axes) {
    if (!names.insert(axis.name()).second) {
      fail_at(stage.where, "'{}' has two axes named '{}'", stage.name, axis.name());
    }
  }
  for (const Expr& value : stage.values) {
    ir::visit(value, [&](const Expr& node) {
      if (node->op == Op::load && node->tensor.stage()->kind == StageKind::storage) {
        fail_at(stage.where, "'{}' reads '{}', which exists only inside its script", stage.name,
                node->tensor.name());
      }
      if (node->op != Op::variable) return;
      if (std::ranges::any_of(axes, [&](const Axis& axis) { return ir::same(axis, node); })) return;
      fail_at(stage.where, "'{}' uses '{}', which is {}", stage.name, node->name,
              names.contains(node->name) ? "not its own axis of that name, but another"
                                         : "neither one of its axes nor reduced over");
    });
  }
}

std::vector<Tensor> define(Stage stage, const std::vector<std::string>& names) {
  if (names.size() != stage.values.size()) {
    fail_at(stage.where, "the stage has {} results, but {} names: {}", stage.values.size(), names.size(),
            quoted_list(names));
  }
  stage.kind = StageKind::compute;
  stage.name = names[0];
  std::vector<Dim> shape;
  shape.reserve(stage.axes.size());
  for (const Axis& axis : stage.axes) shape.push_back(axis.extent());
  for (size_t i = 0; i < names.size(); ++i) {
    Expr& value = stage.values[i];
    if (require_defined(value, stage.where)->is_literal) value = cast(value.dtype(), value);
    stage.results.push_back({names[i], value.dtype(), shape});
  }
  if (stage.reducer) stage = with_bounded_reduction(std::move(stage));
  check_axes(stage);
  return results_of(std::make_shared<const Stage>(with_depth(std::move(stage))));
}

}  // namespace

Tensor compute(std::string name, const Axes& axes, const Expr& value, SourceLocation where) {
  return define({.where = where, .axes = axes, .values = {value}}, {std::move(name)})[0];
}

Tensor compute(std::string name, const Axes& axes, const Reduction& value, SourceLocation where) {
  return compute_tuple({std::move(name)}, axes, value, where)[0];
}

std::vector<Tensor> compute_tuple(const std::vector<std::string>& names, const Axes& axes,
                                  const Reduction& value, SourceLocation where) {
  return define({.where = where,
                 .axes = axes,
                 .reduction_axes = value.axes,
                 .values = value.values,
                 .reducer = value.reducer},
                names);
}

}  // namespace weft
