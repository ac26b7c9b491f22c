// Which stages the generic schedule inlines, and where it places the others.

#include <algorithm>

#include "planner/generic_stage_schedule.h"

#include "directives/scheduled_stage.h"
#include "weft/dsl/stage_parts.h"
#include "weft/schedules/register_tile.h"

namespace weft {
namespace {

// A stage is inlined where computing it at each read costs no more than storing it and loading it again.
Schedule inlining(const Operator& op) {
  constexpr double store_cost = 3;
  const ScheduledStages stages(op, {});
  Schedule schedule;
  std::map<std::string, double> costs;
  for (const ScheduledStage& stage : stages.all) {
    if (stage.is_output || stage.stage.reducer || stage.stage.kind == StageKind::script) continue;
    auto cost = static_cast<double>(operation_count(stage.stage));
    double reads = 0;
    bool feeds_script = false;
    for (const ScheduledStage& other : stages.all) {
      if (costs.contains(other.name()))
        cost += (costs[other.name()] - 1) * static_cast<double>(loads_from(stage.stage, other.name()).size());
      feeds_script |= other.stage.kind == StageKind::script && other.reads(stage);
      reads += static_cast<double>(loads_from(other.stage, stage.name()).size()) *
               static_cast<double>(likely_count(other.stage.axes)) *
               static_cast<double>(likely_count(other.stage.reduction_axes));
    }
    const auto size = static_cast<double>(likely_count(stage.stage.axes));
    if (feeds_script || reads * cost > size * (cost + store_cost) + reads) continue;
    schedule = schedule.compute_inline(stage.name());
    costs[stage.name()] = cost;
  }
  return schedule;
}

// How many leading axes of the output every stage shares, so that all can be computed a row at a time.
size_t shared_axes(const ScheduledStages& stages, const Target& target) {
  const ScheduledStage& output = stages.all.back();
  if (stages.all.size() == 1 ||
      std::ranges::count_if(stages.all, std::mem_fn(&ScheduledStage::is_output)) > 1)
    return 0;
  size_t count = output.stage.axes.size();
  for (const ScheduledStage& stage : stages.all) {
    if (stage.stage.kind == StageKind::script) return 0;
    // One value for each row, such as a mean, is too little work to need a vector.
    const bool needs_vectors = stage.is_output || stage.stage.reducer ||
                               likely_count(stage.stage.axes) * 4 > likely_count(output.stage.axes);
    count = std::min(count, needs_vectors ? GenericStageSchedule(stage.stage, target).free_axes()
                                          : stage.stage.axes.size());
  }
  for (const ScheduledStage& reader : stages.all) {
    for (const ScheduledStage& producer : stages.all) {
      for (const Expr& load : loads_from(reader.stage, producer.name())) {
        const auto is_shared = [&](size_t i) {
          const Axis& axis = reader.stage.axes[i];
          if (!ir::same(axis.extent(), load->tensor.dim(i))) return false;
          return likely_extent(axis) == 1 || ir::same(load->args[i], axis);
        };
        size_t shared = 0;
        while (shared < count && is_shared(shared)) ++shared;
        count = shared;
      }
    }
  }
  const auto rows = output.stage.axes.begin();
  return likely_count({rows, rows + static_cast<std::ptrdiff_t>(count)}) >= std::max(target.threads, 2)
             ? count
             : 0;
}

// A short row is one long chain of dependent steps, so each stage takes several, as many as the L1 cache
// holds.
int rows_at_once(const ScheduledStages& stages, size_t outer_axes, const Target& target) {
  if (outer_axes == 0) return 0;
  int64_t row_bytes = 0;
  for (const ScheduledStage& each : stages.all) {
    const std::vector<Axis> row(each.stage.axes.begin() + static_cast<std::ptrdiff_t>(outer_axes),
                                each.stage.axes.end());
    row_bytes += (likely_count(row) + likely_count(each.stage.reduction_axes)) *
                 size_in_bytes(each.results[0].dtype());
  }
  const int64_t most =
      std::min<int64_t>(likely_extent(stages.all.back().stage.axes[outer_axes - 1]) / target.threads, 8);
  return static_cast<int>(std::max<int64_t>(std::min(target.caches.l1 / (row_bytes + 1), most), 1));
}

}  // namespace

Schedule generic_schedule(const Operator& op, const Target& target) {
  Schedule schedule = inlining(op);
  const ScheduledStages stages(op, schedule);
  std::set<std::string> taken;
  for (const Tensor& tensor : op.inputs()) taken.insert(tensor.name());
  for (const StagePtr& stage : op.stages()) {
    taken.insert(stage->name);
    for (const TensorSpec& result : stage->results) taken.insert(result.name);
  }

  const size_t outer_axes = shared_axes(stages, target);
  int64_t work = 0;
  std::string row_loop;
  for (const ScheduledStage& stage : stages.all) {
    if (stage.stage.kind == StageKind::script) continue;
    const GenericStageSchedule loops(stage.stage, target);
    const bool is_placed = outer_axes > 0 && !stage.is_output;
    work = (outer_axes > 0 ? work : 0) + loops.work();
    const bool parallel = !is_placed && target.threads > 1 && work >= least_parallel_work;
    schedule = schedule.then(loops.schedule(
        outer_axes, is_placed ? 0 : rows_at_once(stages, outer_axes, target), parallel, taken, row_loop));
  }
  for (const ScheduledStage& stage : stages.all) {
    if (outer_axes > 0 && !stage.is_output)
      schedule = schedule.compute_at(stage.name(), stages.all.back().name(), row_loop);
  }
  return schedule;
}

}  // namespace weft
