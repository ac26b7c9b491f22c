// Assembles an operator's loop program from the nests, buffers and run-time checks of its stages.

#include "weft/schedules/lower.h"

#include <algorithm>

#include "dependences/accesses.h"
#include "directives/table.h"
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

// The operator's own checks do not cover a stage that a directive has added.
Stmt added_stage_check(const Operator& op, const ScheduledStage& stage) {
  if (contains(op.stages(), stage.name(), &Stage::name) || !stage.storage_site().is_root()) return {};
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

}  // namespace

LoopProgram lower(const Operator& op, const Schedule& schedule) {
  const ScheduledStages stages(op, schedule);
  check_prefetches(stages);
  LoopProgram program{.op = op};
  std::map<std::string, Tensor> outputs;
  for (const Tensor& output : op.outputs()) {
    program.outputs.push_back(
        ir::storage(output.name(), output.dtype(), {output.shape().begin(), output.shape().end()}));
    outputs[output.name()] = program.outputs.back();
  }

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
  for (const stmt::Assert& check : op.size_checks()) {
    statements.emplace_back(stmt::Assert{check.condition, ir::escape_message(check.message)});
  }
  for (const ScheduledStage& stage : stages.all)
    statements.insert(statements.end(), {fused_reduction_checks(stage), added_stage_check(op, stage)});
  statements.push_back(ir::hoist_index_checks(simplify(body, Facts())));
  program.body = ir::sequence(statements);
  return with_updates_in_place(std::move(program));
}

}  // namespace weft
