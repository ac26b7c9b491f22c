// Applies a schedule's directives to an operator's stages.

#include "directives/scheduled_stage.h"

#include <algorithm>
#include <numeric>

#include "directives/compute_editor.h"
#include "directives/table.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"

namespace weft {

ScheduledStage::ScheduledStage(Stage definition, bool output)
    : stage(std::move(definition)),
      results(results_of(std::make_shared<const Stage>(stage))),
      is_output(output),
      storage_order(stage.axes.size()) {
  owner = stage.name;
  for (const Axis& axis : stage.axes) loops.push_back({.name = axis.name()});
  for (const Axis& axis : stage.reduction_axes) loops.push_back({.name = axis.name(), .is_reduction = true});
  std::iota(storage_order.begin(), storage_order.end(), 0);
}

bool ScheduledStage::makes(const Tensor& tensor) const {
  return tensor.stage()->kind != StageKind::storage && tensor.stage()->name == name();
}

bool ScheduledStage::reads(const ScheduledStage& producer) const {
  return std::ranges::any_of(tensors_read(stage),
                             [&](const Tensor& tensor) { return producer.makes(tensor); });
}

size_t ScheduledStage::axis_position(const std::string& axis, const Directive& directive) const {
  return position_in(stage.axes, &Axis::name, axis, directive, name(), "axis");
}

Tensor ScheduledStage::tensor_read(const std::string& tensor, const Directive& directive) const {
  const std::vector<Tensor> tensors = tensors_read(stage);
  return tensors[position_in(tensors, &Tensor::name, tensor, directive, name(), "operand")];
}

ScheduledStages::ScheduledStages(const Operator& op) : op(op) {
  for (const StagePtr& stage : op.stages()) {
    all.emplace_back(with_product_rounding(ir::with_index_checks(*stage)),
                     contains(op.outputs(), stage, &Tensor::stage));
  }
}

ScheduledStages::ScheduledStages(const Operator& op, const Schedule& schedule) : ScheduledStages(op) {
  for (const Directive& directive : schedule.directives()) apply(directive);
  drop_inlined(*this);
  for (ScheduledStage& stage : all) place_accumulators(stage);
  check_placement(*this);
}

void ScheduledStages::apply(const Directive& directive) {
  const DirectiveForm& form = form_of(directive);
  if (ScheduledStage& target = target_of(directive); target.stage.kind == StageKind::script) {
    target.directives.push_back(directive);
  } else if (const auto* on_loops = std::get_if<LoopDirective*>(&form.apply)) {
    ComputeEditor editor(target);
    (*on_loops)(editor, directive);
  } else {
    std::get<StageDirective*>(form.apply)(*this, directive);
  }
}

size_t ScheduledStages::position(const std::string& stage, const Directive& directive) const {
  return position_in(all, &ScheduledStage::name, stage, directive, op.name(), "stage");
}

void require_unused(const ScheduledStages& stages, const std::string& name, const Directive& directive) {
  if (name.empty()) refuse(directive, "the new stage needs a name");
  const auto has_it = [&](const ScheduledStage& each) {
    return each.name() == name || contains(each.results, name, &Tensor::name);
  };
  if (contains(stages.op.inputs(), name, &Tensor::name) || std::ranges::any_of(stages.all, has_it))
    refuse(directive, "the name '{}' is taken", name);
}

}  // namespace weft
