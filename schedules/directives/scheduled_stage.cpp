// Applies a schedule's directives to an operator's stages, and then inlines the stages marked for it.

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

ScheduledStages::ScheduledStages(const Operator& op, const Schedule& schedule) : op(op) {
  for (const StagePtr& stage : op.stages()) {
    all.emplace_back(with_product_rounding(ir::with_index_checks(*stage)),
                     contains(op.outputs(), stage, &Tensor::stage));
  }
  for (const Directive& directive : schedule.directives()) {
    const DirectiveForm& form = form_of(directive);
    if (ScheduledStage& target = target_of(directive); target.stage.kind == StageKind::script) {
      target.directives.push_back(directive);
    } else if (const auto* apply = std::get_if<LoopDirective*>(&form.apply)) {
      ComputeEditor editor(target);
      (*apply)(editor, directive);
    } else {
      std::get<StageDirective*>(form.apply)(*this, directive);
    }
  }
  inline_stages(*this);
  check_placement(*this);
}

size_t ScheduledStages::position(const std::string& stage, const Directive& directive) const {
  return position_in(all, &ScheduledStage::name, stage, directive, op.name(), "stage");
}

void inline_stages(ScheduledStages& stages) {
  std::map<std::string, Tensor> inlined;
  for (ScheduledStage& each : stages.all) {
    each.stage = rewrite_stage(each.stage, [&](const Expr& node) {
      if (node->op != Op::load || node->tensor.stage()->kind != StageKind::compute) return node;
      const auto found = inlined.find(node->tensor.name());
      return found == inlined.end() ? node : inline_load(ir::load(found->second, node->args));
    });
    if (!each.inlined) continue;
    if (!each.directives.empty()) {
      refuse(each.directives[0], "'{}' is inlined, so it has no loops or buffer of its own", each.name());
    }
    inlined[each.name()] = Tensor(std::make_shared<const Stage>(each.stage));
  }
  for (const ScheduledStage& each : stages.all) {
    for (const Site& site : {each.compute_site, each.storage_site()}) {
      if (inlined.contains(site.consumer))
        refuse(site.directive, "'{}' is inlined, so it has no loops", site.consumer);
    }
  }
  std::erase_if(stages.all, [](const ScheduledStage& each) { return each.inlined.has_value(); });
}

}  // namespace weft
