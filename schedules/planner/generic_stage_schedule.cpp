// Chooses the vectors, tiles and parallel loops of one compute stage under the generic schedule.

#include "planner/generic_stage_schedule.h"

#include <algorithm>

#include "lowering/loop_body.h"
#include "weft/schedules/register_tile.h"

namespace weft {
namespace {

std::vector<std::string> names_of(const std::vector<Axis>& axes) {
  std::vector<std::string> names;
  names.reserve(axes.size());
  for (const Axis& axis : axes) names.push_back(axis.name());
  return names;
}

size_t position_of(const std::vector<Axis>& axes, const Axis& axis) {
  return std::ranges::find(axes, axis.node(), &Axis::node) - axes.begin();
}

}  // namespace

GenericStageSchedule::GenericStageSchedule(const Stage& stage, const Target& target)
    : stage_(stage), target_(target), pattern_(stage), lanes_(target.lanes(pattern_.widest_type())) {
  const std::vector<Axis> steps = vector_run(stage.reduction_axes, 0);
  if (steps.empty() || stage.reducer->order() == Order::fixed || likely_count(steps) < int64_t{2} * lanes_)
    return;
  const std::vector<Axis> results = vector_run(stage.axes, 0);
  vectorizes_reduction_ =
      results.empty() || pattern_.vector_cost(steps.back()) < pattern_.vector_cost(results.back());
}

std::vector<Axis> GenericStageSchedule::vector_run(const std::vector<Axis>& axes, size_t first) const {
  size_t end = axes.size();
  while (end > first && likely_extent(axes[end - 1]) <= 1) --end;
  if (end == first) return {};
  std::vector<Axis> run = {axes[end - 1]};
  Axis inner = run[0];
  // A reduction's tile of results is a box, so its axes stay apart.
  const bool may_join = !stage_.reducer || &axes == &stage_.reduction_axes;
  for (size_t i = end - 1; may_join && i-- > first && likely_count(run) < int64_t{16} * lanes_;) {
    if (!pattern_.runs_on(axes[i], inner)) break;
    run.insert(run.begin(), axes[i]);
    if (likely_extent(axes[i]) > 1) inner = axes[i];
  }
  return run;
}

// The axis along which a reduction's results share an operand, as the rows of a matrix product do.
std::optional<size_t> GenericStageSchedule::tiled_axis() const {
  const std::vector<Axis> run = vector_run(stage_.axes, 0);
  if (!stage_.reducer || vectorizes_reduction_ || run.empty()) return std::nullopt;
  for (size_t i = position_of(stage_.axes, run[0]); i-- > 0;) {
    if (likely_extent(stage_.axes[i]) > 1 && pattern_.is_reused(stage_.axes[i], run[0])) return i;
  }
  return std::nullopt;
}

size_t GenericStageSchedule::free_axes() const {
  const std::vector<Axis> run = vector_run(stage_.axes, 0);
  if (vectorizes_reduction_ || run.empty()) return stage_.axes.size();
  return tiled_axis().value_or(position_of(stage_.axes, run.back()));
}

int64_t GenericStageSchedule::work() const {
  const int64_t rounds =
      std::min(likely_count(stage_.axes) * likely_count(stage_.reduction_axes), max_elements);
  return rounds * (operation_count(stage_) + 4);
}

Schedule GenericStageSchedule::schedule(size_t outer_axes, int rows_at_once, bool parallel,
                                        const std::set<std::string>& taken, std::string& row_loop) const {
  std::string helper = stage_.name + ".part";
  const auto clashes = [&](const std::string& name) { return name.starts_with(helper); };
  while (std::ranges::any_of(taken, clashes)) helper += "_";

  std::vector<NamedLoop> loops;
  for (const Axis& axis : stage_.axes) loops.push_back({axis.name(), likely_extent(axis)});
  Schedule schedule =
      vectorizes_reduction_ ? along_reduction(helper) : across_results(outer_axes, loops, helper);
  if (loops.empty()) return schedule;
  const bool holds_others = outer_axes > 0 && rows_at_once > 0;
  if (holds_others) {
    const auto row = loops.begin() + static_cast<std::ptrdiff_t>(outer_axes) - 1;
    const NamedLoop whole = std::move(*row);
    schedule = schedule.split(stage_.name, whole.name, rows_at_once);
    *row = {whole.name + ".inner", rows_at_once};
    loops.insert(row, {whole.name + ".outer", parts(whole.extent, rows_at_once)});
  }
  std::string innermost = loops.back().name;
  if (holds_others) {
    loops.resize(outer_axes);
    row_loop = loops.back().name;
  }
  if (parallel) schedule = schedule.then(share(loops, holds_others ? row_loop : innermost));
  if (!holds_others && !stage_.reducer && ir::contains(stage_.values[0], chooses_source))
    schedule = schedule.partition(stage_.name, innermost);
  Schedule placement;
  for (const Directive& directive : schedule.directives()) {
    if (directive.name != "rfactor" && directive.name != "cache_write") continue;
    const std::string& added = directive.names.back();
    placement = placement.compute_at(added, stage_.name, innermost).store_in_registers(added);
  }
  return schedule.then(placement);
}

// Leaves in `loops` those outside the vector or tile.
Schedule GenericStageSchedule::across_results(size_t outer_axes, std::vector<NamedLoop>& loops,
                                              const std::string& helper) const {
  const std::string& name = stage_.name;
  const std::vector<Axis> run = vector_run(stage_.axes, outer_axes);
  if (run.empty()) return {};
  const size_t first = position_of(stage_.axes, run[0]);
  // Axes of one round after the run go outside it.
  std::vector<std::string> order =
      names_of({stage_.axes.begin() + static_cast<std::ptrdiff_t>(first + run.size()), stage_.axes.end()});
  loops.erase(loops.begin() + static_cast<std::ptrdiff_t>(first), loops.end());
  for (const std::string& unit : order) loops.push_back({unit, 1});
  for (const Axis& axis : run) order.push_back(axis.name());
  const std::string along = run.size() == 1 ? run[0].name() : run[0].name() + ".run";
  Schedule schedule = Schedule().reorder(name, order);
  if (run.size() > 1) schedule = schedule.fuse(name, names_of(run), along);
  if (!stage_.reducer) {
    // Long arithmetic on one vector would leave the core waiting on each step.
    const int width = lanes_ * (operation_count(stage_) >= 16 ? target_.vector_registers() / 4 : 1);
    schedule = schedule.split(name, along, width)
                   .vectorize(name, along + ".inner", lanes_)
                   .unroll(name, along + ".inner.outer");
    loops.push_back({along + ".outer", parts(likely_count(run), width)});
    // Where lanes come from different cache lines, as in a transpose, the axis along those lines goes inside.
    for (size_t i = first; i-- > outer_axes;) {
      if (!pattern_.is_transposed(stage_.axes[i], run.back())) continue;
      std::swap(loops[i], loops.back());
      return schedule.reorder(name, {loops[i].name, loops.back().name});
    }
    return schedule;
  }

  const std::optional<size_t> row_axis = tiled_axis();
  const int64_t rows = row_axis ? likely_extent(stage_.axes[*row_axis]) : 1;
  RegisterTile tile = best_tile(target_, pattern_.widest_type(), rows, likely_count(run), {8});
  if (!row_axis || stage_.values.size() > 1)
    tile.vectors = std::min(tile.vectors, stage_.values.size() > 1 ? 1 : 4);
  std::vector<std::string> inside = names_of(stage_.reduction_axes);
  schedule = schedule.cache_write(name, helper).split(name, along, tile.columns());
  loops.push_back({along + ".outer", parts(likely_count(run), tile.columns())});
  if (row_axis) {
    const std::string& row = stage_.axes[*row_axis].name();
    schedule = schedule.unroll(name, row, tile.rows).unroll(helper, row);
    loops[*row_axis] = {row + ".outer", parts(rows, tile.rows)};
    std::vector<std::string> nest;
    for (const NamedLoop& loop : loops) nest.push_back(loop.name);
    nest.push_back(row + ".inner");
    schedule = schedule.reorder(name, nest);
    inside.push_back(row);
  }
  inside.push_back(along);
  return schedule.vectorize(name, along + ".inner", lanes_)
      .unroll(name, along + ".inner.outer")
      .reorder(helper, inside)
      .vectorize(helper, along, lanes_)
      .unroll(helper, along + ".outer");
}

Schedule GenericStageSchedule::along_reduction(const std::string& helper) const {
  const std::string& name = stage_.name;
  const std::vector<Axis> run = vector_run(stage_.reduction_axes, 0);
  const std::string along = run.size() == 1 ? run[0].name() : run[0].name() + ".run";
  std::string lane = along + ".inner";
  // Several vectors at once hide the latency of each step.
  const int width = likely_count(run) >= int64_t{16} * lanes_ ? 4 * lanes_ : lanes_;
  Schedule schedule = run.size() == 1 ? Schedule() : Schedule().fuse(name, names_of(run), along);
  schedule = schedule.split(name, along, width).rfactor(name, lane, helper).vectorize(helper, lane);
  // The lanes are then folded by halves.
  for (int half = width / 2; half > 1; half /= 2) {
    const std::string folded = helper + std::to_string(half);
    schedule = schedule.split(name, lane, half)
                   .rfactor(name, lane + ".inner", folded)
                   .unroll(folded, lane + ".outer");
    lane += ".inner";
    schedule = schedule.vectorize(folded, lane);
  }
  return schedule.unroll(name, lane);
}

// Makes enough tasks to share evenly, and few enough that starting one costs nothing.
Schedule GenericStageSchedule::share(const std::vector<NamedLoop>& loops, std::string& innermost) const {
  const int64_t wanted = int64_t{8} * target_.threads;
  std::vector<std::string> joined;
  int64_t rounds = 1;
  for (size_t i = 0; i < loops.size() && rounds < wanted; ++i) {
    joined.push_back(loops[i].name);
    rounds *= loops[i].extent;
  }
  const std::string all = joined[0] + ".tasks";
  if (joined.size() == loops.size()) innermost = all + ".inner";
  return Schedule()
      .fuse(stage_.name, joined, all)
      .split(stage_.name, all, static_cast<int>(std::max<int64_t>(rounds / wanted, 1)))
      .parallel(stage_.name, all + ".outer");
}

}  // namespace weft
