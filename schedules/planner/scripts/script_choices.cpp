// Chooses the scripts that become compute stages, and the elementwise stages that join a script.

#include <algorithm>

#include "analysis/operands.h"
#include "planner/steps.h"
#include "scripts/epilogue.h"
#include "scripts/translation.h"
#include "weft/dsl/external.h"

namespace weft::planner {
namespace {

size_t costly_operations(const Stage& stage) {
  std::set<Expr, ir::Before> found;
  rewrite_stage(stage, [&](const Expr& node) {
    if (cost_of(node) > 1) found.insert(node);
    return node;
  });
  return found.size();
}

bool has_own_schedule(const Stage& script) {
  bool found = false;
  ir::visit(script.body, [&](const Stmt& each) {
    found |= each.as<stmt::For>() != nullptr && each.as<stmt::For>()->kind != LoopKind::serial;
  });
  return found;
}

Names scripts_of(const Draft& draft) {
  Names names = draft.stored_stages();
  std::erase_if(names, [&](const std::string& name) {
    const Stage& stage = draft.stage(name).stage;
    return stage.kind != StageKind::script || is_external(stage);
  });
  return names;
}

}  // namespace

void translate_scripts(Draft& draft) {
  for (const std::string& name : scripts_of(draft)) {
    const ScheduledStage& script = draft.stage(name);
    if (has_own_schedule(script.stage)) continue;
    const auto translation = scripts::translated(draft.stages(), script);
    const auto* stages = std::get_if<std::vector<StagePtr>>(&translation);
    if (stages == nullptr) continue;
    // Stages that share a value which is too large to store each compute it.
    size_t operations = 0;
    for (const StagePtr& stage : *stages) operations += costly_operations(*stage);
    if (draft.choose(name, "as_compute", operations <= costly_operations(script.stage)))
      draft.add(Schedule().as_compute(name));
  }
}

void append_to_scripts(Draft& draft) {
  for (const std::string& name : scripts_of(draft)) {
    for (const std::string& reader : draft.readers(name)) {
      if (draft.stage(reader).stage.kind == StageKind::script ||
          draft.stages().feeds_external_code(draft.stage(reader)))
        continue;
      const auto found = scripts::loops_to_append_to(draft.stages(), draft.stage(name), draft.stage(reader));
      const auto* loops = std::get_if<Names>(&found);
      if (loops != nullptr && draft.choose(reader, "fuse", true))
        draft.add(Schedule().compute_at(reader, name, loops->back()));
    }
  }
}

}  // namespace weft::planner
