// Assembles an operator's loop program from the nests, buffers and run-time checks of its stages.

#include "weft/schedules/lower.h"

#include <algorithm>
#include <ranges>

#include "dependences/accesses.h"
#include "directives/table.h"
#include "directives/variants.h"
#include "lowering/compute_nest.h"
#include "lowering/in_place.h"
#include "lowering/loop_values.h"
#include "weft/dsl/index_checks.h"
#include "weft/runtime/contains.h"

namespace weft {
namespace {

// Checked by name before loops are built, so that a wrong prefetch is refused even if its loop never runs.
void check_prefetches(const ScheduledStages& stages) {
  std::vector<std::string> names;
  for (const Tensor& tensor : stages.op.inputs()) names.push_back(tensor.name());
  for (const ScheduledStage& stage : stages.all) {
    std::vector<std::string> known = names;
    for (const scripts::Access& access : scripts::accesses_in(stage.stage.body)) {
      if (!contains(known, access.element->tensor.name())) known.push_back(access.element->tensor.name());
    }
    for (const Directive& prefetch : stage.directives) {
      if (prefetch.name != "prefetch" || contains(known, prefetch.names[1])) continue;
      refuse(prefetch, "no tensor '{}' is stored before '{}'.{} There are {}", prefetch.names[1],
             stage.name(), suggestion(prefetch.names[1], known), quoted_list(known));
    }
    for (const Tensor& result : stage.results) names.push_back(result.name());
  }
}

// No tensor's size bounds the iterations of a fused reduction loop.
Stmt fused_reduction_checks(const ScheduledStage& stage) {
  const LoopValues values(stage, axes_of(stage.stage));
  std::vector<Stmt> checks;
  for (const LoopRelation& relation : stage.relations) {
    if (stage.loops[stage.positions_of(relation.to[0])[0]].is_reduction)
      checks.push_back(values.overflow_check(relation, stage.stage.where));
  }
  return ir::sequence(checks);
}

// The operator's own checks do not cover an inner compute stage.
Stmt inner_stage_check(const ScheduledStage& stage) {
  if (stage.is_output || stage.stage.kind != StageKind::compute || !stage.storage_site().is_root()) return {};
  Expr count = 1.0;
  for (const Dim& extent : stage.results[0].shape()) count = count * cast(f64, extent);
  if (count->op == Op::constant) return {};
  const std::string message =
      fmt::format("'{}' would have more than {} elements", stage.name(), max_elements);
  return stmt::Assert{count <= max_elements, ir::escape_message(located(stage.stage.where, message))};
}

Stmt simplify(const Stmt& statement, const Facts& facts) {
  if (const auto* branch = statement.as<stmt::If>()) {
    if (const auto known = facts.simplify(branch->condition).as_integer()) {
      return simplify(*known != 0 ? branch->then : branch->otherwise, facts);
    }
  }
  return ir::map_parts(statement, facts, [&](const Expr& expr) { return facts.simplify(expr); }, simplify);
}

// The loops of one variant, which write `buffers`.
Stmt loops_of(const Operator& op, const Schedule& schedule, const std::vector<Tensor>& buffers) {
  const ScheduledStages stages(op, schedule);
  check_prefetches(stages);
  std::map<std::string, Tensor> outputs;
  for (const Tensor& buffer : buffers) outputs[buffer.name()] = buffer;

  Stmt body;
  for (auto stage = stages.all.rbegin(); stage != stages.all.rend(); ++stage) {
    if (stage->stage.kind == StageKind::script) {
      body = ir::sequence({script_nest(stages, *stage), body});
    } else if (stage->compute_site.is_root()) {
      body = ir::sequence({compute_nest(stages, *stage), body});
    }
    if (stage->storage_site().is_root())
      body = allocate(*stage, whole_region(stage->results[0]), body, outputs);
  }

  std::vector<Stmt> statements;
  for (const ScheduledStage& stage : stages.all)
    statements.insert(statements.end(), {fused_reduction_checks(stage), inner_stage_check(stage)});
  if (body.defined())
    statements.push_back(ir::hoist_index_checks(simplify(stmt::If{stages.has_work, body}, Facts())));
  return ir::sequence(statements);
}

std::vector<Tensor> output_buffers(const Operator& op) {
  std::vector<Tensor> buffers;
  for (const Tensor& output : op.outputs())
    buffers.push_back(
        ir::storage(output.name(), output.dtype(), {output.shape().begin(), output.shape().end()}));
  return buffers;
}

}  // namespace

LoopProgram lower(const Operator& op, const Schedule& schedule) {
  LoopProgram program{.op = op, .outputs = output_buffers(op)};
  Stmt choice;
  const std::vector<ScheduleVariant> variants = variants_of(op, schedule);
  for (const ScheduleVariant& variant : variants | std::views::reverse) {
    const std::vector<Tensor> buffers = output_buffers(variant.op);
    // Dependence tests are exact on the variant's own constant sizes.
    const Stmt own =
        with_updates_in_place({variant.op, buffers, loops_of(variant.op, variant.schedule, buffers)}).body;
    std::map<Tensor, Tensor> parameters;
    for (size_t i = 0; i < buffers.size(); ++i) parameters.emplace(buffers[i], program.outputs[i]);
    for (size_t i = 0; i < op.inputs().size(); ++i)
      parameters.emplace(variant.op.inputs()[i], op.inputs()[i]);
    if (variants.size() == 1 && variant.op.inputs() == op.inputs()) {
      program.outputs = buffers;
      choice = own;
    } else {
      const Stmt body = ir::sequence({ir::replace_tensors(own, parameters)});
      choice = variant.condition.as_integer() == 1 ? body : stmt::If{variant.condition, body, choice};
    }
  }
  std::vector<Stmt> statements;
  for (const stmt::Assert& check : op.size_checks())
    statements.emplace_back(stmt::Assert{check.condition, ir::escape_message(check.message)});
  statements.push_back(choice);
  program.body = ir::sequence(statements);
  return program;
}

}  // namespace weft
