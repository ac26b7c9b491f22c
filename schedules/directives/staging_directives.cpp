// The directives that add a stage.

#include <algorithm>
#include <map>

#include "directives/table.h"
#include "lowering/loop_values.h"
#include "weft/dsl/compute.h"
#include "weft/runtime/contains.h"

namespace weft::directives {
namespace {

void require_unused(const ScheduledStages& stages, const std::string& name, const Directive& directive) {
  if (name.empty()) refuse(directive, "the new stage needs a name");
  const auto has_it = [&](const ScheduledStage& each) {
    return each.name() == name || contains(each.results, name, &Tensor::name);
  };
  if (contains(stages.op.inputs(), name, &Tensor::name) || std::ranges::any_of(stages.all, has_it)) {
    refuse(directive, "the name '{}' is taken", name);
  }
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
  stage.step_condition = {};
  const std::vector<Expr> indices(worker.stage.axes.begin(), worker.stage.axes.end());
  for (size_t i = 0; i < stage.stage.values.size(); ++i)
    stage.stage.values[i] = ir::load(worker.results[i], indices);
  stages.all.insert(stages.all.begin() + static_cast<std::ptrdiff_t>(position), std::move(worker));
}

// Whether the reducer's start is known to be an identity, so that reducing with it changes nothing.
bool has_neutral_start(const Reducer& reducer) {
  Reducer::Tuple so_far;
  for (const Expr& start : reducer.start()) so_far.push_back(ir::variable("so_far", start.dtype()));
  const Reducer::Tuple step = reducer.step(so_far, reducer.start());
  for (size_t i = 0; i < step.size(); ++i) {
    static const std::map<Op, Expr (*)(DType)> neutral = {
        {Op::add, [](DType type) { return constant(type, 0); }},
        {Op::multiply, [](DType type) { return constant(type, 1); }},
        {Op::min, highest},
        {Op::max, lowest}};
    const auto operation = neutral.find(step[i]->op);
    if (operation == neutral.end() || !ir::same(step[i]->args[0], so_far[i]) ||
        !ir::same(step[i]->args[1], operation->second(step[i].dtype()))) {
      return false;
    }
  }
  return true;
}

// Whether each result of `partial` is sure to take a step: its first, where all reduction axes are 0.
bool always_takes_a_step(const Stage& partial, const Expr& step_condition) {
  const Facts facts = Facts().with_axes(partial.axes);
  ir::Substitution first;
  for (const Axis& axis : partial.reduction_axes) {
    if (!facts.proves(axis.extent() > 0)) return false;
    first[axis] = ir::integer(0);
  }
  return facts.proves(ir::substitute(step_condition, first));
}

// `partial` with one more result, which tells whether it has taken a step.
Stage with_step_flag(Stage partial) {
  using Tuple = Reducer::Tuple;
  const Reducer plain = *partial.reducer;
  Tuple start = plain.start();
  start.emplace_back(false);
  const auto step = [&](const Tuple& so_far, const Tuple& next) {
    Tuple result = plain.step(so_far, next);
    result.push_back(so_far.back() || next.back());
    return result;
  };
  partial.reducer = Reducer(plain.name(), start, step, Order::any, partial.where);
  partial.values.push_back(ir::integer(1, boolean));
  partial.results.push_back({"", boolean});
  return partial;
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
                           loop.kind == LoopKind::serial && loop.prefetches.empty();
    if (loop.is_reduction && !untouched) {
      refuse(directive, "the reduction moves to '{}', so schedule '{}' there, after this directive",
             directive.names[0], loop.name);
    }
  }
  ScheduledStage cache(moved_work(stages, stage.stage, stage.stage.axes, directive), false);
  cache.step_condition = stage.step_condition;
  stage.stage.reducer.reset();
  hand_over(stages, std::move(cache), directive);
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
    const Axis axis(loop.name, Facts().simplify(values.extent(loop.name)), directive.where);
    values.set(loop.name, axis);
    (loop.name == factored.name ? axes : reduction_axes).push_back(axis);
    loops.push_back(loop);
    loops.back().is_reduction = loop.name != factored.name;
  }
  Expr condition = stage.step_condition.defined() ? stage.step_condition : Expr(true);
  while (const auto test = values.next_test()) condition = condition && test->condition;
  ir::Substitution original;
  for (const Axis& axis : stage.stage.reduction_axes) original[axis] = values.value(axis.name());

  condition = Facts().with_axes(axes).with_axes(reduction_axes).simplify(ir::substitute(condition, original));
  Stage work = stage.stage;
  work.axes = axes;
  work.reduction_axes = reduction_axes;
  for (Expr& value : work.values) value = ir::substitute(value, original);
  // A result that saw no element holds the start, and two starts may reduce to NaN, as in an online softmax.
  const bool skips_empty = !has_neutral_start(*work.reducer) && !always_takes_a_step(work, condition);
  ScheduledStage partial(moved_work(stages, skips_empty ? with_step_flag(work) : work, axes, directive),
                         false);
  partial.loops.resize(stage.stage.axes.size());
  partial.loops.insert(partial.loops.end(), loops.begin(), loops.end());
  if (condition.as_integer() != 1) partial.step_condition = condition;
  const Expr took_a_step =
      skips_empty ? ir::load(partial.results.back(), {axes.begin(), axes.end()}) : Expr();

  const std::string name = stage.name();
  hand_over(stages, std::move(partial), directive);
  ScheduledStage& total = stages.all[stages.position(name, directive)];
  total.stage.reduction_axes = {axes.back()};
  total.step_condition = took_a_step;
  total.loops.push_back({.name = factored.name, .is_reduction = true});
}

}  // namespace weft::directives
