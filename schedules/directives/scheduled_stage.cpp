// Applies a schedule's directives to an operator's stages.

#include "weft/schedules/scheduled_stage.h"

#include <algorithm>
#include <numeric>

#include "dependences/accumulations.h"
#include "directives/compute_editor.h"
#include "directives/table.h"
#include "scripts/arrays.h"
#include "weft/dsl/external.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/listed.h"

namespace weft {

namespace {

// An output that updates an input needs no copy of it to start from.
Stage without_own_copies(Stage stage, const Operator& op) {
  for (size_t i = 0; i < stage.buffers.size(); ++i) {
    const auto update = op.updates().find(stage.results[i].name);
    if (update == op.updates().end()) continue;
    Stmt rest = stage.body;
    const Stmt fill = scripts::take_fill(rest, stage.buffers[i]);
    const Expr& value = fill.as<stmt::Store>()->value;
    if (value->op == Op::load && value->tensor.name() == update->second) stage.body = rest;
  }
  return stage;
}

// That the extents which all outputs have are not 0. A script runs even so, for its checks.
Expr has_elements(const Operator& op) {
  Expr condition = true;
  if (contains(op.stages(), StageKind::script, &Stage::kind)) return condition;
  for (const Dim& extent : op.outputs()[0].shape()) {
    const auto has_it = [&](const Tensor& output) {
      return std::ranges::any_of(output.shape(), [&](const Dim& each) { return ir::same(each, extent); });
    };
    if (!extent.as_integer() && std::ranges::all_of(op.outputs(), has_it))
      condition = condition && extent >= 1;
  }
  return Facts().simplify(condition);
}

bool has_array(const ScheduledStage& script, const std::string& name) {
  std::vector<Tensor> arrays = script.stage.buffers;
  ir::visit(script.stage.body, [&](const Stmt& each) {
    if (const auto* allocation = each.as<stmt::Allocate>()) arrays.push_back(allocation->tensor);
  });
  for (const Directive& directive : script.directives) {
    if (directive.name == "cache_write" && script.stage.kind == StageKind::script)
      arrays.push_back(ir::storage(directive.names[0], f32, {}));
  }
  return std::ranges::any_of(
      arrays, [&](const Tensor& array) { return scripts::is_named(array, script.name(), name); });
}

// The stage that the directive names, or else the script that has an array of that name.
ScheduledStage& owner_of(ScheduledStages& stages, const Directive& directive) {
  if (contains(stages.all, directive.stage, &ScheduledStage::name)) return stages.target_of(directive);
  ScheduledStage* owner = nullptr;
  for (ScheduledStage& each : stages.all) {
    if (!has_array(each, directive.stage)) continue;
    if (owner != nullptr) {
      refuse(directive, "both '{0}' and '{1}' have an array of that name; write '{0}.{2}' or '{1}.{2}'",
             owner->name(), each.name(), directive.stage);
    }
    owner = &each;
  }
  return owner != nullptr ? *owner : stages.target_of(directive);
}

}  // namespace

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

ScheduledStages::ScheduledStages(const Operator& op) : op(op), has_work(has_elements(op)) {
  const Facts given = Facts().assuming(has_work);
  for (const StagePtr& stage : op.stages()) {
    Stage prepared = with_product_rounding(ir::with_index_checks(without_own_copies(*stage, op), given));
    prepared.body = scripts::with_plain_accumulations(prepared.body);
    all.emplace_back(std::move(prepared), contains(op.outputs(), stage, &Tensor::stage));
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
  ScheduledStage& target = form.on_script != nullptr ? owner_of(*this, directive) : target_of(directive);
  if (is_external(target.stage) && directive.name != "compute_root")
    refuse(directive, "'{}' is a Halide pipeline, which has its own schedule", target.name());
  const auto* on_loops = std::get_if<LoopDirective*>(&form.apply);
  if (target.stage.kind == StageKind::script && !form.takes_any_stage) {
    if (on_loops == nullptr && form.on_script == nullptr)
      refuse(directive, "'{}' is a script. A script takes {}", target.name(),
             listed(script_directive_names()));
    target.directives.push_back(directive);
  } else if (on_loops != nullptr) {
    ComputeEditor editor(target);
    (*on_loops)(editor, directive);
  } else {
    std::get<StageDirective*>(form.apply)(*this, directive);
  }
}

size_t ScheduledStages::position(const std::string& stage, const Directive& directive) const {
  return position_in(all, &ScheduledStage::name, stage, directive, op.name(), "stage");
}

void ScheduledStages::point_reads_at(const std::vector<Tensor>& results) {
  const auto renewed = [&](const Tensor& old) {
    const auto found = std::ranges::find(results, old.name(), &Tensor::name);
    return found == results.end() || old.stage()->kind == StageKind::storage ? old : *found;
  };
  for (ScheduledStage& each : all) {
    each.stage = rewrite_stage(each.stage, [&](const Expr& node) {
      if (node->op != Op::load || renewed(node->tensor) == node->tensor) return node;
      return ir::load(renewed(node->tensor), node->args, node->where);
    });
    if (is_external(each.stage)) each.stage.body = rewrite_operands(each.stage.body, renewed);
  }
}

bool ScheduledStages::feeds_external_code(const ScheduledStage& stage) const {
  return std::ranges::any_of(
      all, [&](const ScheduledStage& each) { return is_external(each.stage) && each.reads(stage); });
}

bool ScheduledStages::is_needed(const std::string& result) const {
  return contains(op.outputs(), result, &Tensor::name) ||
         std::ranges::any_of(all, [&](const ScheduledStage& each) {
           return !each.inlined && contains(tensors_read(each.stage), result, &Tensor::name);
         });
}

std::vector<size_t> reordered_axes(std::vector<size_t> order, const std::vector<std::string>& names,
                                   const Directive& directive) {
  std::vector<size_t> axes;
  for (const std::string& name : directive.names) {
    if (std::ranges::count(directive.names, name) > 1) refuse(directive, "'{}' is named twice", name);
    axes.push_back(position_in(names, std::identity(), name, directive, directive.stage, "axis"));
  }
  auto next = axes.begin();
  for (size_t& axis : order) {
    if (contains(axes, axis)) axis = *next++;
  }
  return order;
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
