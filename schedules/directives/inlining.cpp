// Replaces reads of a stage with its expression, or moves a reduction into the stage that reads it.

#include <algorithm>

#include "directives/table.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/stage_parts.h"

namespace weft {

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
  if (reader->stage.reducer || reader->stage.kind == StageKind::script)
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
  for (const Axis& axis : reduction.stage.reduction_axes) {
    const auto had_it = [&](const LoopRelation& relation) { return contains(relation.from, axis.name()); };
    if (reader->has_loop(axis.name()) || std::ranges::any_of(reader->relations, had_it))
      return fmt::format("'{}' has a loop '{}' of its own", reader->name(), axis.name());
  }
  return static_cast<size_t>(reader - stages.all.begin());
}

void inline_reduction(ScheduledStages& stages, const Directive& directive) {
  substitute_inlined(stages);
  const size_t position = stages.position(directive.stage, directive);
  const ScheduledStage& reduction = stages.all[position];
  const auto found = finisher_of(stages, reduction);
  if (const auto* reason = std::get_if<std::string>(&found)) {
    refuse(directive, "'{}' is a reduction, which needs somewhere to accumulate, and {}. Use compute_at",
           reduction.name(), *reason);
  }
  ScheduledStage& reader = stages.all[std::get<size_t>(found)];
  ir::Substitution element;
  const Expr read = loads_from(reader.stage, reduction.name())[0];
  for (size_t axis = 0; axis < read->args.size(); ++axis)
    element[reduction.stage.axes[axis]] = read->args[axis];
  for (const Tensor& result : reduction.results)
    reader.totals.push_back(ir::variable(result.name(), result.dtype()));
  const Expr finish = ir::rewrite(reader.stage.values[0], [&](const Expr& node) {
    return node->op == Op::load && reduction.makes(node->tensor) ? reader.totals[node->tensor.index()] : node;
  });

  Stage& stage = reader.stage;
  stage.values.clear();
  for (const Expr& value : reduction.stage.values) stage.values.push_back(ir::substitute(value, element));
  stage.values.push_back(finish);
  stage.reducer = reduction.stage.reducer;
  stage.reduction_axes = reduction.stage.reduction_axes;
  stage.is_ragged = reduction.stage.is_ragged;
  for (const Axis& axis : stage.reduction_axes)
    reader.loops.push_back({.name = axis.name(), .is_reduction = true});
  stages.all.erase(stages.all.begin() + static_cast<std::ptrdiff_t>(position));
}

}  // namespace weft
