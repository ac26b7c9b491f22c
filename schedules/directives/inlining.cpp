// Replaces reads of a stage with its expression, or moves a reduction into the stage that reads it.

#include <algorithm>
#include <ranges>

#include "analysis/loop_space.h"
#include "directives/table.h"
#include "lowering/totals.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

constexpr int64_t most_written_steps = 4;

// Why `reduction` cannot take its steps together with the one that `reader` already has. Empty if it can.
std::string obstacle_to_sharing(const ScheduledStage& reader, const ScheduledStage& reduction) {
  const auto same_extent = [](const Axis& a, const Axis& b) { return ir::same(a.extent(), b.extent()); };
  if (!std::ranges::equal(reader.stage.reduction_axes, reduction.stage.reduction_axes, same_extent))
    return fmt::format("its reader '{}' already reduces over other extents", reader.name());
  Stage steps = reader.stage;
  steps.values.pop_back();
  if (!loads_from(steps, reduction.name()).empty())
    return fmt::format("the steps of the reduction in '{}' read it", reader.name());
  if (!reader.directives.empty())
    return fmt::format("the reduction in '{}' is scheduled already; inline both first", reader.name());
  for (const Reducer& reducer : {*reader.stage.reducer, *reduction.stage.reducer}) {
    if (reducer.order() != Order::any || !has_neutral_start(reducer))
      return "only sums, products, minima and maxima can share their loops with another";
  }
  return {};
}

// Makes the stage's value the expression of all its steps.
void write_out_steps(ScheduledStage& reduction) {
  Stage& stage = reduction.stage;
  // As data, so that integers wrap as they would in a total.
  std::vector<Expr> total = {as_data(stage.reducer->start()[0])};
  for (int64_t step = 0; step < likely_count(stage.reduction_axes); ++step) {
    ir::Substitution counters;
    int64_t rest = step;
    for (const Axis& axis : stage.reduction_axes | std::views::reverse) {
      counters[axis] = ir::integer(rest % axis.extent()->integer);
      rest /= axis.extent()->integer;
    }
    const Expr term = ir::substitute(stage.values[0], counters);
    total = reduction_step(*stage.reducer, total, {is_float(term.dtype()) ? term : as_data(term)});
    total[0] = as_data(total[0]);
  }
  stage.values = total;
  stage.reducer.reset();
  stage.reduction_axes.clear();
  std::erase_if(reduction.loops, std::mem_fn(&Loop::is_reduction));
}

// The totals of `first`, and then those of `second`.
Reducer side_by_side(const Reducer& first, const Reducer& second) {
  using Tuple = Reducer::Tuple;
  const auto joined = [](Tuple a, const Tuple& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  };
  const auto count = std::ssize(first.start());
  const auto step = [&](const Tuple& so_far, const Tuple& next) {
    return joined(first.step({so_far.begin(), so_far.begin() + count}, {next.begin(), next.begin() + count}),
                  second.step({so_far.begin() + count, so_far.end()}, {next.begin() + count, next.end()}));
  };
  return {first.name() + " and " + second.name(), joined(first.start(), second.start()), step, Order::any};
}

}  // namespace

void substitute_inlined(ScheduledStages& stages) {
  if (!stages.has_new_inlining) return;
  stages.has_new_inlining = false;
  std::map<std::string, Tensor> inlined;
  for (ScheduledStage& each : stages.all) {
    each.stage = rewrite_stage(each.stage, [&](const Expr& node) {
      if (node->op != Op::load || node->tensor.stage()->kind != StageKind::compute) return node;
      const auto found = inlined.find(node->tensor.name());
      return found == inlined.end() ? node : inline_load(ir::load(found->second, node->args));
    });
    if (each.inlined) inlined[each.name()] = Tensor(std::make_shared<const Stage>(each.stage));
  }
}

void drop_inlined(ScheduledStages& stages) {
  substitute_inlined(stages);
  for (const ScheduledStage& each : stages.all) {
    if (!each.inlined) continue;
    if (!each.directives.empty())
      refuse(each.directives[0], "'{}' is inlined, so it has no loops or buffer of its own", each.name());
    for (const ScheduledStage& other : stages.all) {
      for (const Site* site : {&other.compute_site, &other.storage_site()}) {
        if (site->consumer == each.name())
          refuse(site->directive, "'{}' is inlined, so it has no loops", each.name());
      }
    }
  }
  std::erase_if(stages.all, [](const ScheduledStage& each) { return each.inlined.has_value(); });
}

std::variant<size_t, std::string> finisher_of(const ScheduledStages& stages,
                                              const ScheduledStage& reduction) {
  if (reduction.finish().defined()) return "it has another one inlined into it";
  if (!reduction.directives.empty()) return "it has loops of its own; schedule them in its reader instead";
  const auto reads_it = [&](const ScheduledStage& each) { return !each.inlined && each.reads(reduction); };
  if (std::ranges::count_if(stages.all, reads_it) != 1) return "not just one stage reads it";
  const auto reader = std::ranges::find_if(stages.all, reads_it);
  const bool has_sibling = reader->finish().defined();
  if ((reader->stage.reducer && !has_sibling) || reader->stage.kind == StageKind::script)
    return fmt::format("its reader '{}' is a reduction or a script", reader->name());

  const std::vector<Expr> loads = loads_from(reader->stage, reduction.name());
  const Facts facts = Facts().with_axes(reader->stage.axes);
  for (const Expr& load : loads) {
    for (size_t axis = 0; axis < load->args.size(); ++axis) {
      const Expr& index = load->args[axis];
      if (!ir::same(index, loads[0]->args[axis]) || !is_pure_index(index) ||
          !facts.proves_in_range(index, load->tensor.dim(axis)))
        return fmt::format("'{}' does not read just one element of it, by its axes alone", reader->name());
    }
  }
  const auto position = static_cast<size_t>(reader - stages.all.begin());
  if (has_sibling) {
    if (std::string obstacle = obstacle_to_sharing(*reader, reduction); !obstacle.empty()) return obstacle;
    return position;
  }
  for (const Axis& axis : reduction.stage.reduction_axes) {
    const auto had_it = [&](const LoopRelation& relation) { return contains(relation.from, axis.name()); };
    if (reader->has_loop(axis.name()) || std::ranges::any_of(reader->relations, had_it))
      return fmt::format("'{}' has a loop '{}' of its own", reader->name(), axis.name());
  }
  return position;
}

bool has_few_steps(const ScheduledStage& reduction) {
  const Stage& stage = reduction.stage;
  const auto is_constant = [](const Axis& axis) { return axis.extent().as_integer().has_value(); };
  return stage.results.size() == 1 && !stage.is_ragged && reduction.totals.empty() &&
         std::ranges::all_of(stage.reduction_axes, is_constant) &&
         likely_count(stage.reduction_axes) <= most_written_steps;
}

void inline_reduction(ScheduledStages& stages, const Directive& directive) {
  substitute_inlined(stages);
  const size_t position = stages.position(directive.stage, directive);
  ScheduledStage& reduction = stages.all[position];
  const auto found = finisher_of(stages, reduction);
  if (const auto* reason = std::get_if<std::string>(&found)) {
    if (has_few_steps(reduction) && reduction.directives.empty()) {
      write_out_steps(reduction);
      reduction.compute_site = {};
      reduction.inlined = directive;
      stages.has_new_inlining = true;
      return;
    }
    refuse(directive, "'{}' is a reduction, which needs somewhere to accumulate, and {}. Use compute_at",
           reduction.name(), *reason);
  }
  ScheduledStage& reader = stages.all[std::get<size_t>(found)];
  ir::Substitution element;
  const Expr read = loads_from(reader.stage, reduction.name())[0];
  for (size_t axis = 0; axis < read->args.size(); ++axis)
    element[reduction.stage.axes[axis]] = read->args[axis];
  const size_t first_total = reader.totals.size();
  for (const Tensor& result : reduction.results)
    reader.totals.push_back(ir::variable(result.name(), result.dtype()));
  Stage& stage = reader.stage;
  const Expr finish = ir::rewrite(stage.values.back(), [&](const Expr& node) {
    const bool is_total = node->op == Op::load && reduction.makes(node->tensor);
    return is_total ? reader.totals[first_total + node->tensor.index()] : node;
  });

  if (stage.reducer) {
    stage.reducer = side_by_side(*stage.reducer, *reduction.stage.reducer);
    for (size_t axis = 0; axis < stage.reduction_axes.size(); ++axis)
      element[reduction.stage.reduction_axes[axis]] = stage.reduction_axes[axis];
  } else {
    stage.reducer = reduction.stage.reducer;
    stage.reduction_axes = reduction.stage.reduction_axes;
    for (const Axis& axis : stage.reduction_axes)
      reader.loops.push_back({.name = axis.name(), .is_reduction = true});
  }
  stage.is_ragged |= reduction.stage.is_ragged;
  stage.values.pop_back();
  for (const Expr& value : reduction.stage.values) stage.values.push_back(ir::substitute(value, element));
  stage.values.push_back(finish);
  stages.all.erase(stages.all.begin() + static_cast<std::ptrdiff_t>(position));
}

}  // namespace weft
