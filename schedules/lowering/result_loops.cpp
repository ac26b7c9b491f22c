// Orders the loops that store a reduction's results, and prefetches results that are scattered.

#include "lowering/result_loops.h"

#include <algorithm>
#include <span>

#include "analysis/loop_space.h"
#include "analysis/operands.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/vector_access.h"

namespace weft {
namespace {

// Fewer steps would be over before the lines arrive.
constexpr int64_t least_prefetching_steps = 64;
constexpr int64_t least_rolled_rows = 4;

// The inner part of a split has to stay inside the outer part, which gives it its extent.
bool may_go_innermost(const ScheduledStage& stage, size_t position) {
  return std::ranges::none_of(stage.relations, [&](const LoopRelation& relation) {
    return relation.is_split() && contains(stage.positions_of(relation.to[0]), position);
  });
}

Stmt nest(std::span<const Loop> loops, const NestPoint& at, const ResultLoops::Leaf& leaf) {
  if (loops.empty()) return leaf(at);
  return build_loop(loops[0], at,
                    [&](const NestPoint& inside) { return nest(loops.subspan(1), inside, leaf); });
}

}  // namespace

ResultLoops::ResultLoops(const ScheduledStage& stage, size_t depth)
    : stage_(stage), loops_(stage.loops.begin() + static_cast<std::ptrdiff_t>(depth), stage.loops.end()) {
  std::erase_if(loops_, std::mem_fn(&Loop::is_reduction));
}

void ResultLoops::order_for_storing() {
  if (loops_.size() < 2 || loops_.back().kind != LoopKind::vectorized || stage_.results.size() > 1 ||
      !std::ranges::is_sorted(stage_.storage_order)) {
    return;
  }
  LoopSpace space(stage_);
  const Expr result = ir::load(stage_.results[0], {stage_.stage.axes.begin(), stage_.stage.axes.end()});
  const auto position = [&](const Loop& loop) { return stage_.loop_position(loop.name, {}); };
  const double lane_step = space.step(result, position(loops_.back()));
  if (lane_step <= 1) return;
  const auto along = std::ranges::find_if(loops_, [&](const Loop& loop) {
    const int64_t extent = space.loops()[position(loop)].extent().as_integer().value_or(0);
    const bool is_short = loop.kind == LoopKind::serial && extent <= most_interleaved;
    return extent > 1 && (is_short || loop.kind == LoopKind::unrolled) &&
           space.step(result, position(loop)) == 1 && may_go_innermost(stage_, position(loop));
  });
  if (along == loops_.end()) return;
  if (along->kind == LoopKind::serial) {
    // The totals are in memory then, so one copy of the body serves the whole tile.
    for (Loop& loop : loops_) loop.kind = loop.kind == LoopKind::unrolled ? LoopKind::serial : loop.kind;
    along->kind = LoopKind::unrolled;
  }
  std::rotate(along, along + 1, loops_.end());
  has_line_for_each_lane_ = lane_step * size_in_bytes(result.dtype()) >= cache_line;
}

// Unrolled, such a finish is most of the kernel's code, and of the time to compile it.
bool ResultLoops::roll_for_finishing() {
  if (loops_.size() < 2 || loops_[0].kind != LoopKind::unrolled ||
      loops_.back().kind != LoopKind::vectorized || !stage_.finish().defined() ||
      total_cost({stage_.finish()}) < costly) {
    return false;
  }
  const LoopSpace space(stage_);
  if (likely_extent(space.loops()[stage_.loop_position(loops_[0].name, {})].extent()) < least_rolled_rows)
    return false;
  loops_[0].kind = LoopKind::serial;
  return true;
}

Stmt ResultLoops::build(const NestPoint& at, const Leaf& leaf) const { return nest(loops_, at, leaf); }

Stmt ResultLoops::prefetch(const NestPoint& at, const std::function<Expr(const NestPoint&)>& element) const {
  if (!has_line_for_each_lane_ || !stage_.storage_site().is_root() ||
      likely_count(stage_.stage.reduction_axes) < least_prefetching_steps) {
    return {};
  }
  std::vector<Loop> loops = loops_;
  for (Loop& loop : std::span(loops).first(loops.size() - 1)) loop.kind = LoopKind::serial;
  // The first element of each run shares its line with the tile before.
  return nest(loops, at, [&](const NestPoint& each) -> Stmt {
    const std::string& along = loops.back().name;
    const Expr last = element(each);
    return stmt::If{each.values.value(along) + 1 == each.values.extent(along),
                    stmt::Prefetch{last->tensor, last->args}};
  });
}

}  // namespace weft
