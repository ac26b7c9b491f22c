#include "loop_values.h"

#include <algorithm>

#include "weft/runtime/fail.h"

namespace weft {

LoopValues::LoopValues(const ScheduledStage& stage, const std::vector<Expr>& extents, Tails tails)
    : stage_(&stage), tails_(tails) {
  for (const Axis& axis : stage.stage.axes) extents_[axis.name()] = axis.extent();
  for (const Axis& axis : stage.stage.reduction_axes) {
    // Nothing else keeps these from being negative, and two such would fuse to a positive count.
    extents_[axis.name()] = Facts().proves(axis.extent() >= 0) ? Expr(axis.extent()) : max(axis.extent(), 0);
  }
  for (size_t i = 0; i < extents.size(); ++i) extents_[stage.stage.axes[i].name()] = extents[i];
}

Expr LoopValues::extent(const std::string& loop) const {
  if (const auto found = extents_.find(loop); found != extents_.end()) return found->second;
  for (const LoopRelation& relation : stage_->relations) {
    if (std::ranges::count(relation.to, loop) == 0) continue;
    Expr whole = extent(relation.from[0]);
    for (size_t i = 1; i < relation.from.size(); ++i) whole = whole * extent(relation.from[i]);
    if (!relation.is_split()) return whole;
    // Unlike the usual rounding up, this cannot overflow.
    if (loop == relation.to[0]) return (whole - 1) / relation.factor + 1;
    return ir::integer(std::min<int64_t>(relation.factor, whole.as_integer().value_or(relation.factor)));
  }
  internal_error("no loop '" + loop + "'");
}

Stmt LoopValues::fused_rounds_checks() const {
  std::vector<Stmt> checks;
  for (const LoopRelation& relation : stage_->relations) {
    const std::string& fused = relation.to[0];
    if (relation.from.size() < 2 || extent(fused).as_integer() ||
        !stage_->loops[positions_of(fused)[0]].is_reduction)
      continue;
    Expr rounds = 1.0;
    for (const std::string& part : relation.from) rounds = rounds * cast(f64, extent(part));
    const std::string message =
        located(stage_->stage.where, fmt::format("loop '{}' has too many rounds", fused));
    checks.emplace_back(stmt::Assert{rounds <= max_elements, ir::escape_message(message)});
  }
  return ir::sequence(checks);
}

std::vector<size_t> LoopValues::positions_of(const std::string& loop) const {
  for (const LoopRelation& relation : stage_->relations) {
    if (std::ranges::count(relation.from, loop) == 0) continue;
    std::vector<size_t> positions;
    for (const std::string& part : relation.to)
      std::ranges::copy(positions_of(part), std::back_inserter(positions));
    return positions;
  }
  return {stage_->loop_position(loop, {})};
}

// The last round can have code of its own only if the round is known before the inner part starts.
bool LoopValues::branches(const LoopRelation& split) const {
  return tails_ == Tails::as_scheduled && !split.guards_tail &&
         std::ranges::max(positions_of(split.to[0])) < std::ranges::min(positions_of(split.to[1]));
}

std::optional<LoopValues::Step> LoopValues::next_step() {
  for (auto relation = stage_->relations.rbegin(); relation != stage_->relations.rend(); ++relation) {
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
    if (branches(*relation) && !extents_.contains(inner)) {
      // Said apart, since a proof that no round is short can be beyond `Facts` once `outer` is itself
      // derived.
      const bool divides = Facts().proves(whole % relation->factor == 0);
      return Step{divides ? Expr(true) : outer < whole / relation->factor, &*relation};
    }
    if (!values_.contains(inner)) continue;
    set(relation->from[0], outer * relation->factor + value(inner));
    if (!branches(*relation)) return Step{value(relation->from[0]) < whole};
  }
  return std::nullopt;
}

LoopValues LoopValues::in_full_round(const LoopRelation& split) const {
  LoopValues result = *this;
  result.extents_[split.to[1]] = ir::integer(split.factor);
  return result;
}

LoopValues LoopValues::in_last_round(const LoopRelation& split) const {
  LoopValues result = *this;
  const Expr whole = extent(split.from[0]);
  result.set(split.to[0], whole / split.factor);
  result.extents_[split.to[1]] = whole % split.factor;
  return result;
}

}  // namespace weft
