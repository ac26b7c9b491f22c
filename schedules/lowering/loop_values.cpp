// Derives loop extents, the values of axes and the tests for tails from a nest's splits and fusions.

#include "lowering/loop_values.h"

#include <algorithm>

#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {

std::vector<NestAxis> axes_of(const Stage& stage) {
  std::vector<NestAxis> axes;
  for (const Axis& axis : stage.axes) axes.push_back({axis.name(), axis, ir::integer(0), axis.extent()});
  for (const Axis& axis : stage.reduction_axes) {
    // A reduction extent may be negative, and two negative ones would fuse to a positive extent.
    const Expr extent = Facts().proves(axis.extent() >= 0) ? Expr(axis.extent()) : max(axis.extent(), 0);
    axes.push_back({axis.name(), axis, ir::integer(0), extent});
  }
  return axes;
}

LoopValues::LoopValues(const LoopNest& nest, std::vector<NestAxis> axes, Tails tails)
    : nest_(&nest), axes_(std::make_shared<const std::vector<NestAxis>>(std::move(axes))), tails_(tails) {}

ir::Substitution LoopValues::axis_values() const {
  ir::Substitution known;
  for (const NestAxis& axis : *axes_) {
    if (!values_.contains(axis.name)) continue;
    const Expr position = ir::substitute(axis.begin, known) + value(axis.name);
    // A counter that was data stays data, so that a script's arithmetic on it still wraps.
    known[axis.variable] = axis.variable->is_index ? position : cast(i32, position);
  }
  return known;
}

Expr LoopValues::extent(const std::string& loop) const {
  if (const auto found = inner_extents_.find(loop); found != inner_extents_.end()) return found->second;
  if (const auto axis = std::ranges::find(*axes_, loop, &NestAxis::name); axis != axes_->end())
    return axis->extent.as_integer() ? axis->extent : ir::substitute(axis->extent, axis_values());
  for (const LoopRelation& relation : nest_->relations) {
    if (!contains(relation.to, loop)) continue;
    Expr whole = extent(relation.from[0]);
    for (size_t i = 1; i < relation.from.size(); ++i) whole = whole * extent(relation.from[i]);
    if (!relation.is_split()) return whole;
    if (relation.parts != 0) return loop == relation.to[0] ? ir::integer(relation.parts) : stride(relation);
    // Unlike the usual rounding up, this cannot overflow.
    if (loop == relation.to[0]) return (whole - 1) / relation.factor + 1;
    return ir::integer(std::min<int64_t>(relation.factor, whole.as_integer().value_or(relation.factor)));
  }
  internal_error("no loop '" + loop + "'");
}

Expr LoopValues::stride(const LoopRelation& split) const {
  return split.parts == 0 ? ir::integer(split.factor) : (extent(split.from[0]) - 1) / split.parts + 1;
}

Stmt LoopValues::overflow_check(const LoopRelation& relation, const SourceLocation& where) const {
  if (relation.from.size() < 2 || extent(relation.to[0]).as_integer()) return {};
  Expr iterations = 1.0;
  for (const std::string& part : relation.from) iterations = iterations * cast(f64, extent(part));
  const std::string message =
      located(where, fmt::format("loop '{}' has too many iterations", written_name(relation.to[0])));
  return {stmt::Assert{iterations <= max_elements, ir::escape_message(message)}, where};
}

bool LoopValues::has_entered(const std::string& loop) const {
  return std::ranges::any_of(nest_->positions_of(loop),
                             [&](size_t i) { return values_.contains(nest_->loops[i].name); });
}

std::optional<std::pair<Expr, Expr>> LoopValues::range_ahead(const std::string& loop) const {
  if (values_.contains(loop)) return std::pair(value(loop), ir::integer(1));
  if (!has_entered(loop)) return std::pair(ir::integer(0), extent(loop));
  const auto relation = std::ranges::find_if(
      nest_->relations, [&](const LoopRelation& each) { return contains(each.from, loop); });
  if (!relation->is_split()) return std::nullopt;
  const auto outer = range_ahead(relation->to[0]);
  const auto inner = range_ahead(relation->to[1]);
  if (!outer || !inner || (!values_.contains(relation->to[0]) && has_entered(relation->to[1])))
    return std::nullopt;
  const Expr first = position_in(*relation, outer->first, inner->first);
  const Expr count = (outer->second - 1) * stride(*relation) + inner->second;
  if (inner_extents_.contains(relation->to[1])) return std::pair(first, count);
  return std::pair(first, max(min(count, extent(loop) - first), 0));
}

// The last iteration can have code of its own only if the whole outer part stands outside the inner part.
bool LoopValues::has_own_tail(const LoopRelation& split) const {
  return tails_ == Tails::as_scheduled && !split.guards_tail &&
         std::ranges::max(nest_->positions_of(split.to[0])) <
             std::ranges::min(nest_->positions_of(split.to[1]));
}

Expr LoopValues::position_in(const LoopRelation& split, const Expr& outer, const Expr& inner) const {
  const auto offset = offsets_.find(split.to[1]);
  return outer * stride(split) + (offset == offsets_.end() ? inner : offset->second + inner);
}

std::optional<LoopValues::TailTest> LoopValues::next_test() {
  for (auto relation = nest_->relations.rbegin(); relation != nest_->relations.rend(); ++relation) {
    if (values_.contains(relation->from[0]) || !values_.contains(relation->to[0])) continue;
    Expr outer = value(relation->to[0]);
    if (!relation->is_split()) {
      for (size_t i = relation->from.size() - 1; i > 0; --i) {
        set(relation->from[i], outer % extent(relation->from[i]));
        outer = outer / extent(relation->from[i]);
      }
      set(relation->from[0], outer);
      continue;
    }
    const Expr whole = extent(relation->from[0]);
    const std::string& inner = relation->to[1];
    if (has_own_tail(*relation) && !inner_extents_.contains(inner) && relation->parts != 0) {
      inner_extents_[inner] = max(min(whole - outer * stride(*relation), stride(*relation)), 0);
    } else if (has_own_tail(*relation) && !inner_extents_.contains(inner)) {
      // Tested separately, since `Facts` may fail to prove that no iteration is short once `outer` is itself
      // derived from other loops.
      const bool divides = Facts().proves(whole % relation->factor == 0);
      return TailTest{divides ? Expr(true) : outer < whole / relation->factor, &*relation};
    }
    if (!values_.contains(inner)) continue;
    set(relation->from[0], position_in(*relation, outer, value(inner)));
    if (!has_own_tail(*relation)) return TailTest{value(relation->from[0]) < whole};
  }
  return std::nullopt;
}

LoopValues LoopValues::in_full_iteration(const LoopRelation& split) const {
  LoopValues result = *this;
  result.inner_extents_[split.to[1]] = ir::integer(split.factor);
  return result;
}

LoopValues LoopValues::in_any_iteration(const LoopRelation& split) const {
  LoopValues result = *this;
  result.inner_extents_[split.to[1]] =
      min(extent(split.from[0]) - value(split.to[0]) * split.factor, split.factor);
  return result;
}

LoopValues LoopValues::in_piece(const LoopRelation& split, const Expr& offset, int64_t length) const {
  LoopValues result = *this;
  result.inner_extents_[split.to[1]] = ir::integer(length);
  result.offsets_[split.to[1]] = offset;
  return result;
}

// Undefined if no piece moves the loop.
Expr LoopValues::moved_value(const std::string& loop, const LoopValues& outer) const {
  const auto split = std::ranges::find_if(
      nest_->relations, [&](const LoopRelation& each) { return each.is_split() && contains(each.to, loop); });
  if (split == nest_->relations.end()) return {};
  if (const Expr whole = moved_value(split->from[0], outer); whole.defined())
    return loop == split->to[0] ? whole / stride(*split) : whole % stride(*split);
  return offsets_.contains(loop) && !outer.offsets_.contains(loop) ? offsets_.at(loop) + value(loop) : Expr();
}

Expr LoopValues::uncut_value(const std::string& loop, const LoopValues& outer) const {
  const Expr moved = moved_value(loop, outer);
  return moved.defined() ? moved : value(loop);
}

bool LoopValues::is_unfused(const std::string& loop) const {
  return std::ranges::all_of(nest_->relations, [&](const LoopRelation& each) {
    return !contains(each.from, loop) ||
           (each.is_split() && is_unfused(each.to[0]) && is_unfused(each.to[1]));
  });
}

std::vector<Loop> LoopValues::loops_of(const std::string& loop) const {
  std::vector<size_t> positions = nest_->positions_of(loop);
  std::ranges::sort(positions);
  std::vector<Loop> loops;
  loops.reserve(positions.size());
  for (const size_t position : positions) loops.push_back(nest_->loops[position]);
  return loops;
}

LoopValues LoopValues::in_last_iteration(const LoopRelation& split) const {
  LoopValues result = *this;
  const Expr whole = extent(split.from[0]);
  // Under a guarded split, a stage placed at its outer part needs indices that still show that part's
  // counter.
  const auto guards_it = [&](const LoopRelation& each) {
    return each.guards_tail && each.from[0] == split.to[0];
  };
  if (std::ranges::none_of(nest_->relations, guards_it)) result.set(split.to[0], whole / split.factor);
  result.inner_extents_[split.to[1]] = whole % split.factor;
  return result;
}

}  // namespace weft
