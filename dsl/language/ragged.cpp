// Finds a fixed bound for a reduction axis of varying extent, and guards the steps with that extent.

#include "language/ragged.h"

#include <algorithm>

#include "weft/dsl/index_checks.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

Expr as_i32(const Expr& extent) {
  if (extent.dtype() == i32) return extent;
  const DType wide = extent.dtype() == u64 ? u64 : i64;
  return cast(i32, clamp(cast(wide, extent), 0, INT32_MAX));
}

// Whether `index` is `axis` plus something that stays the same.
bool counts_with(const Expr& index, const Axis& axis) {
  if (ir::same(index, axis)) return true;
  if (index->op == Op::checked_index) return counts_with(index->args[0], axis);
  if (index->op == Op::cast) return size_in_bytes(index.dtype()) >= 4 && counts_with(index->args[0], axis);
  if (index->op != Op::add && index->op != Op::subtract) return false;
  const bool is_left = ir::uses(index->args[0], axis);
  return is_left != ir::uses(index->args[1], axis) && counts_with(index->args[is_left ? 0 : 1], axis);
}

struct Bounded {
  Dim bound;
  Expr extent;
};

// A longer reduction would leave a tensor that each step reads, and so fail anyway.
std::optional<Bounded> bound_by_a_read(const Stage& stage, const Axis& axis, const Expr& extent) {
  std::optional<Bounded> found;
  const ir::LoadRule inspect = [&](const Expr& load, const Facts& /*facts*/, const Expr& guard) {
    for (size_t i = 0; i < load->args.size() && !guard.defined() && !found; ++i) {
      if (!counts_with(load->args[i], axis)) continue;
      const std::string message =
          ir::escape_message(located(axis->where, fmt::format("the extent of '{}' is ", axis.name()))) +
          "{0}" +
          ir::escape_message(
              fmt::format(", which is more than axis {} of '{}' holds", i, load->tensor.name()));
      const Dim& length = load->tensor.dim(i);
      found = {length, ir::make({.op = Op::checked_index,
                                 .args = {max(extent, 0), length + 1},
                                 .name = message,
                                 .where = axis->where})};
    }
    return load;
  };
  for (const Expr& value : stage.values) ir::rewrite_loads(value, Facts(), inspect);
  return found;
}

Bounded bounded(const Stage& stage, const Axis& axis, const Expr& extent, const Facts& facts) {
  if (!extent->is_index) {
    if (const auto by_read = bound_by_a_read(stage, axis, extent)) return *by_read;
  }
  const Expr most = facts.bounds(extent, Facts()).high;
  const auto is_useless = [](const Expr& node) {
    return node->op == Op::variable || std::abs(node->integer) > largest_real_bound;
  };
  if (!most.defined() || !most->is_index || ir::contains(most, is_useless)) {
    fail_at(axis->where,
            "the extent of '{}' is {}, and nothing bounds it. Index a tensor with '{}', or write "
            "min(extent, bound)",
            axis.name(), to_string(axis->extent), axis.name());
  }
  return {Dim(Facts().simplify(max(most, 0))), extent};
}

}  // namespace

bool is_varying_extent(const Expr& extent) {
  return ir::contains(extent,
                      [](const Expr& node) { return node->op == Op::variable || node->op == Op::load; });
}

Stage with_bounded_reduction(Stage stage) {
  Facts facts = Facts().with_axes(stage.axes);
  ir::Substitution renewed;
  Expr takes_step;
  for (Axis& axis : stage.reduction_axes) {
    if (is_varying_extent(axis->extent)) {
      const Bounded found = bounded(stage, axis, as_i32(ir::substitute(axis->extent, renewed)), facts);
      const Axis whole(axis.name(), found.bound, axis->where);
      const Expr inside = ir::make(Op::less, boolean, {whole, found.extent});
      takes_step = takes_step.defined() ? ir::make(Op::logical_and, boolean, {takes_step, inside}) : inside;
      renewed.emplace(axis, whole);
      axis = whole;
    }
    facts = facts.with_axes({axis});
  }
  if (!takes_step.defined()) return stage;
  for (size_t i = 0; i < stage.values.size(); ++i) {
    const Expr& start = stage.reducer->start()[i];
    stage.values[i] =
        ir::make(Op::select, start.dtype(), {takes_step, ir::substitute(stage.values[i], renewed), start});
  }
  stage.is_ragged = true;
  return stage;
}

}  // namespace weft
