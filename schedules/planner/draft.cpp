// Applies each directive as the planner adds it, and holds the steps that all kinds of stage share.

#include "planner/draft.h"

#include <algorithm>
#include <ranges>

#include "analysis/operands.h"
#include "lowering/loop_values.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/register_tile.h"

namespace weft::planner {

Draft::Draft(const Operator& op, const Target& machine, Knobs& chosen, bool hoists)
    : target(machine), knobs(chosen), stages_(op), hoists_(hoists) {}

void Draft::add(const Schedule& more) {
  for (const Directive& directive : more.directives()) stages_.apply(directive);
  substitute_inlined(stages_);
  schedule_ = schedule_.then(more);
}

void Draft::order(const std::string& name, const Names& loops) {
  Names now;
  for (const Loop& loop : stage(name).loops) {
    if (contains(loops, loop.name)) now.push_back(loop.name);
  }
  Names moved;
  for (size_t i = 0; i < loops.size(); ++i) {
    if (loops[i] != now.at(i)) moved.push_back(loops[i]);
  }
  if (!moved.empty()) add(Schedule().reorder(name, moved));
}

std::string Draft::fuse(const std::string& name, const Names& loops, const std::string& hint) {
  if (loops.size() == 1) return loops[0];
  std::string fused = hint;
  const auto clashes = [&](const NestAxis& axis) {
    return axis.name == fused || axis.name.starts_with(fused + ".");
  };
  const auto made_it = [&](const LoopRelation& relation) { return relation.to[0] == fused; };
  while (std::ranges::any_of(axes_of(stage(name).stage), clashes) ||
         std::ranges::any_of(stage(name).relations, made_it))
    fused += '_';
  add(Schedule().fuse(name, loops, fused));
  return fused;
}

std::string Draft::share(const std::string& name, const std::vector<NamedLoop>& loops) {
  const int64_t wanted = int64_t{8} * target.threads;
  Names joined;
  int64_t count = 1;
  for (size_t i = 0; i < loops.size() && count < wanted; ++i) {
    joined.push_back(loops[i].name);
    count *= loops[i].extent;
  }
  std::string tasks = fuse(name, joined, "task");
  std::string innermost = tasks;
  if (const int64_t each = count / wanted; each >= 4) {
    const auto factor = static_cast<int>(even_block(count, each));
    add(Schedule().split(name, tasks, factor));
    // A test in each iteration is cheaper than a second copy of a large body, and dearer than that of a small
    // one.
    const bool has_loops_inside = joined.size() < loops.size() || stage(name).stage.reducer;
    if (count % factor != 0 && has_loops_inside) add(Schedule().guard_tail(name, tasks));
    innermost = tasks + ".inner";
    tasks += ".outer";
  }
  add(Schedule().parallel(name, tasks));
  return joined.size() == loops.size() ? innermost : loops.back().name;
}

std::string Draft::pack(const std::string& name, const Expr& load) {
  std::string copy = fresh_name(load->tensor.name() + "_packed");
  add(Schedule().pack(name, load->tensor.name(), copy));
  return copy;
}

void Draft::hoist(const std::string& name, const Expr& load) {
  const std::string copy = fresh_name(load->tensor.name() + "_packed");
  ScheduledStages packed = stages_;
  // Only the elements are copied, since arithmetic on them could make them wider.
  ScheduledStage& reader = packed.all[packed.position(name, {})];
  reader.stage.reducer.reset();
  reader.stage.values = {load};
  packed.apply(Schedule().pack(name, load->tensor.name(), copy).directives()[0]);
  hoisted_.push_back({static_cast<size_t>(std::ranges::find(stages_.op.inputs(), load->tensor) -
                                          stages_.op.inputs().begin()),
                      packed.all[packed.position(copy, {})].stage, load,
                      packed.all[packed.position(name, {})].stage.values[0]->args});
}

std::string Draft::copy_input(const std::string& name, const Tensor& input) {
  std::string copy = fresh_name(input.name() + "_copy");
  add(Schedule().cache_read(name, input.name(), copy));
  unplanned_copies_.push_back(copy);
  return copy;
}

void Draft::hand_over_copies(Names& waiting) {
  waiting.insert(waiting.begin(), unplanned_copies_.begin(), unplanned_copies_.end());
  unplanned_copies_.clear();
}

const ScheduledStage& Draft::stage(const std::string& name) const {
  return stages_.all[stages_.position(name, {})];
}

Names Draft::stored_stages() const {
  Names names;
  for (const ScheduledStage& each : stages_.all) {
    if (!each.inlined) names.push_back(each.name());
  }
  return names;
}

Names Draft::readers(const std::string& name) const {
  Names names;
  for (size_t i = stages_.position(name, {}), reader = i + 1; reader < stages_.all.size(); ++reader) {
    const ScheduledStage& each = stages_.all[reader];
    if (!each.inlined && each.reads(stages_.all[i])) names.push_back(each.name());
  }
  return names;
}

std::string Draft::fresh_name(std::string hint) const {
  const auto clashes = [&](const std::string& name) { return name == hint || name.starts_with(hint + "."); };
  const auto is_taken = [&] {
    const auto has_it = [&](const Stage& each) {
      return clashes(each.name) || std::ranges::any_of(each.results, clashes, &TensorSpec::name);
    };
    return std::ranges::any_of(stages_.op.inputs(), clashes, &Tensor::name) ||
           std::ranges::any_of(stages_.all, has_it, &ScheduledStage::stage) ||
           std::ranges::any_of(stages_.op.stages(), [&](const StagePtr& each) { return has_it(*each); });
  };
  while (is_taken()) hint += '_';
  return hint;
}

bool Draft::may_hoist(const Expr& load) const {
  const Operator& op = stages_.op;
  const Tensor& tensor = load->tensor;
  if (!hoists_ || !contains(op.inputs(), tensor) || !contains(op.constant_inputs(), tensor.name()))
    return false;
  if (contains(op.updates() | std::views::values, tensor.name())) return false;
  size_t reads = 0;
  for (const ScheduledStage& each : stages_.all) {
    if (each.inlined) continue;
    if (each.stage.kind == StageKind::script && contains(tensors_read(each.stage), tensor)) return false;
    reads += loads_from(each.stage, tensor.name()).size();
  }
  std::set<const ExprNode*> axes;
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    const Expr& index = load->args[axis];
    const std::optional<int64_t> extent = tensor.dim(axis).as_integer();
    const bool is_own_axis =
        index->op == Op::variable && index->extent.as_integer() == extent && axes.insert(index.node()).second;
    if (extent.value_or(0) == 0 || !(is_own_axis || (extent == 1 && index.as_integer() == 0))) return false;
  }
  return reads == 1;
}

bool Draft::pays_for_threads(double work) const { return target.threads > 1 && work >= least_parallel_work; }

std::string Draft::knob_prefix(const std::string& name) const {
  return name == stages_.all.back().name() ? "" : name + ".";
}

int Draft::choose(const std::string& name, const std::string& knob, std::vector<int> candidates,
                  int fallback) {
  return knobs.choose(knob_prefix(name) + knob, std::move(candidates), fallback);
}

bool Draft::choose(const std::string& name, const std::string& knob, bool fallback) {
  return choose(name, knob, {0, 1}, fallback ? 1 : 0) == 1;
}

int64_t even_block(int64_t extent, int64_t most, int64_t multiple) {
  const int64_t units = parts(std::max<int64_t>(extent, 1), multiple);
  const int64_t largest = std::clamp<int64_t>(most / multiple, 1, units);
  constexpr int64_t most_tried = 64;
  for (int64_t size = largest; size * 3 >= largest * 2 && size > largest - most_tried; --size) {
    if (extent % (size * multiple) == 0) return size * multiple;
  }
  return parts(units, parts(units, largest)) * multiple;
}

}  // namespace weft::planner
