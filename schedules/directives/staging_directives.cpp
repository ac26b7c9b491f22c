// The directives that add a stage.

#include <algorithm>

#include "directives/table.h"
#include "lowering/loop_values.h"
#include "lowering/totals.h"
#include "weft/dsl/compute.h"
#include "weft/runtime/contains.h"

namespace weft::directives {
namespace {

// The stage's work without its finish.
Stage unfinished(const ScheduledStage& scheduled) {
  Stage stage = scheduled.stage;
  if (scheduled.totals.empty()) return stage;
  stage.values.pop_back();
  stage.results.clear();
  for (const Expr& total : scheduled.totals) stage.results.push_back({"", total.dtype()});
  return stage;
}

// Makes the reduction skip the steps at which `condition` is false.
void guard_steps(Stage& stage, const Expr& condition) {
  const Reducer::Tuple& start = stage.reducer->start();
  for (size_t i = 0; i < start.size() && condition.defined() && condition.as_integer() != 1; ++i)
    stage.values[i] = ir::make(Op::select, start[i].dtype(), {condition, stage.values[i], start[i]});
}

// A stage that does the work of `from` over `axes`, under the directive's last name.
Stage moved_work(const ScheduledStages& stages, const Stage& from, const std::vector<Axis>& axes,
                 const Directive& directive) {
  Stage stage = from;
  stage.name = directive.names.back();
  stage.axes = axes;
  for (size_t i = 0; i < stage.results.size(); ++i) {
    TensorSpec& result = stage.results[i];
    result.name = i == 0 ? stage.name : fmt::format("{}.{}", stage.name, i);
    require_unused(stages, result.name, directive);
    result.shape.clear();
    for (const Axis& axis : axes) result.shape.push_back(axis.extent());
  }
  return stage;
}

// Makes the directive's stage read `worker`, which goes just before it. The stage loses its reduction loops,
// and keeps the others as they were scheduled.
void hand_over(ScheduledStages& stages, ScheduledStage worker, const Directive& directive) {
  const size_t position = stages.position(directive.stage, directive);
  ScheduledStage& stage = stages.all[position];
  std::set<std::string> gone;
  for (const Axis& axis : stage.stage.reduction_axes) gone.insert(axis.name());
  std::erase_if(stage.relations, [&](const LoopRelation& relation) {
    if (gone.contains(relation.from[0])) gone.insert(relation.to.begin(), relation.to.end());
    return gone.contains(relation.from[0]);
  });
  std::erase_if(stage.loops, [](const Loop& loop) { return loop.is_reduction; });
  stage.stage.reduction_axes.clear();
  stage.stage.is_ragged = false;
  const std::vector<Expr> indices(worker.stage.axes.begin(), worker.stage.axes.end());
  for (size_t i = 0; i < worker.results.size(); ++i)
    stage.stage.values[i] = ir::load(worker.results[i], indices);
  stages.all.insert(stages.all.begin() + static_cast<std::ptrdiff_t>(position), std::move(worker));
}

}  // namespace

void cache_read(ScheduledStages& stages, const Directive& directive) {
  const size_t position = stages.position(directive.stage, directive);
  ScheduledStage& consumer = stages.all[position];
  const Tensor source = consumer.tensor_read(directive.names[0], directive);
  require_unused(stages, directive.names[1], directive);
  const std::vector<Axis> axes = axes_for(source.shape());
  const Tensor copy = compute(directive.names[1], axes, source(axes), directive.where);

  consumer.stage = rewrite_stage(consumer.stage, [&](const Expr& node) {
    return node->op == Op::load && node->tensor == source ? ir::load(copy, node->args, node->where) : node;
  });
  stages.all.emplace(stages.all.begin() + static_cast<std::ptrdiff_t>(position), *copy.stage(), false);
}

void cache_write(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = stages.target_of(directive);
  for (const Loop& loop : stage.loops) {
    const bool untouched = contains(stage.stage.reduction_axes, loop.name, &Axis::name) &&
                           loop.kind == LoopKind::serial && loop.prefetches.empty() && !loop.is_accumulated;
    if (loop.is_reduction && !untouched) {
      refuse(directive, "the reduction moves to '{}', so schedule '{}' there, after this directive",
             directive.names[0], loop.name);
    }
  }
  ScheduledStage cache(moved_work(stages, unfinished(stage), stage.stage.axes, directive), false);
  stage.stage.reducer.reset();
  hand_over(stages, std::move(cache), directive);
  ScheduledStage& copy = stages.target_of(directive);
  if (copy.totals.empty()) return;
  ir::Substitution cached;
  for (size_t i = 0; i < copy.totals.size(); ++i) cached[copy.totals[i]] = copy.stage.values[i];
  copy.stage.values = {ir::substitute(copy.finish(), cached)};
  copy.totals.clear();
}

void rfactor(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = stages.target_of(directive);
  const Loop factored = stage.loops[stage.loop_position(directive.names[0], directive)];
  if (!factored.is_reduction) refuse(directive, "'{}' is not a reduction loop", factored.name);
  if (stage.stage.reducer->order() == Order::fixed) {
    refuse(directive,
           "the result would change: reducer '{}' reduces in a fixed order, so it cannot be reduced in "
           "parts. If its order does not matter, make it with Order::any",
           stage.stage.reducer->name());
  }

  // The reduction loops become the axes of the new stage, with a test where a split has a tail.
  LoopValues values(stage, axes_of(stage.stage), LoopValues::Tails::guarded);
  std::vector<Axis> axes = stage.stage.axes;
  std::vector<Axis> reduction_axes;
  std::vector<Loop> loops;
  for (const Loop& loop : stage.loops) {
    if (!loop.is_reduction) continue;
    const Axis axis(loop.name, Dim(Facts().simplify(values.extent(loop.name))), directive.where);
    values.set(loop.name, axis);
    (loop.name == factored.name ? axes : reduction_axes).push_back(axis);
    loops.push_back(loop);
    if (loop.name == factored.name) {
      loops.back().is_reduction = loops.back().is_accumulated = false;
      loops.back().intrinsic = nullptr;
    }
  }
  Expr condition = true;
  while (const auto test = values.next_test()) condition = condition && test->condition;
  ir::Substitution original;
  for (const Axis& axis : stage.stage.reduction_axes) original[axis] = values.value(axis.name());

  Stage work = unfinished(stage);
  work.reduction_axes = reduction_axes;
  for (Expr& value : work.values) value = ir::substitute(value, original);
  guard_steps(work, Facts().with_axes(axes).with_axes(reduction_axes).simplify(condition));
  ScheduledStage partial(moved_work(stages, work, axes, directive), false);
  partial.loops.resize(stage.stage.axes.size());
  partial.loops.insert(partial.loops.end(), loops.begin(), loops.end());

  hand_over(stages, std::move(partial), directive);
  ScheduledStage& total = stages.target_of(directive);
  total.stage.reduction_axes = {axes.back()};
  total.loops.push_back({.name = factored.name, .is_reduction = true});
  const auto partials = total.stage.values.begin();
  guard_steps(total.stage, differs_from_start(*work.reducer, {partials, partials + std::ssize(work.values)}));
}

}  // namespace weft::directives
