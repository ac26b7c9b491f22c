// Finds the hot loops that a schedule leaves scalar or serial, and the dependence that holds each back.

#include "analysis/trip_counts.h"
#include "dependences/dependences.h"
#include "directives/variants.h"
#include "scripts/script_editor.h"
#include "weft/dsl/external.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"
#include "weft/schedules/script_notes.h"

namespace weft {
namespace scripts {
namespace {

// Of the most iterations that any loop of the script has.
constexpr double least_hot_share = 0.05;

struct SeenLoop {
  Stmt statement;
  Path path;
  double iterations = 0;  ///< The most of itself and of the loops inside.
};

bool has_kind(const Stmt& statement, LoopKind kind) {
  return statement.as<stmt::For>() != nullptr && statement.as<stmt::For>()->kind == kind;
}

// Whether the loop, or one around or inside it, is of that kind.
bool gains_from(const SeenLoop& loop, LoopKind kind) {
  bool found = std::ranges::any_of(loop.path,
                                   [&](const Enclosure& around) { return has_kind(around.statement, kind); });
  ir::visit(loop.statement, [&](const Stmt& each) { found |= has_kind(each, kind); });
  return found;
}

std::vector<SeenLoop> loops_in(const Stmt& body) {
  std::vector<SeenLoop> loops;
  Path path;
  const std::function<Stmt(const Stmt&)> search = [&](const Stmt& statement) {
    if (is_fill(statement)) return statement;
    const size_t position = loops.size();
    const bool is_loop = statement.as<stmt::For>() != nullptr;
    if (is_loop) loops.push_back({statement, path, likely_runs(path) * likely_trips(statement, path)});
    map_inside(statement, path, search);
    for (size_t inner = position + 1; is_loop && inner < loops.size(); ++inner)
      loops[position].iterations = std::max(loops[position].iterations, loops[inner].iterations);
    return statement;
  };
  search(body);
  return loops;
}

std::string obstacle_in(const SeenLoop& loop, const Loop& record) {
  if (const Stmt jump = find_jump(loop.statement.as<stmt::For>()->body); jump.defined())
    return fmt::format("a break (at {}) leaves it early", weft::to_string(jump->where));
  const auto conflict =
      sharing_between_iterations(loop.path, loop.statement, record.is_assumed_independent).conflict;
  return conflict ? to_string(*conflict) : "";
}

}  // namespace
}  // namespace scripts

std::vector<std::string> script_notes(const Operator& op, const Schedule& schedule, const Target& target) {
  std::vector<std::string> notes;
  if (!contains(op.stages(), StageKind::script, &Stage::kind)) return notes;
  const ScheduleVariant general = variants_of(op, schedule).back();
  const ScheduledStages stages(general.op, general.schedule);
  for (const ScheduledStage& stage : stages.all) {
    if (stage.stage.kind != StageKind::script || is_external(stage.stage)) continue;
    const scripts::ScriptEditor::Analysis analysis = scripts::ScriptEditor(stages, stage).analyzed();
    const std::vector<scripts::SeenLoop> loops = scripts::loops_in(analysis.body);
    double most = 0;
    for (const scripts::SeenLoop& loop : loops) most = std::max(most, loop.iterations);
    for (const scripts::SeenLoop& loop : loops) {
      const bool is_scalar = !gains_from(loop, LoopKind::vectorized);
      const bool is_serial = target.threads > 1 && !gains_from(loop, LoopKind::parallel);
      if (loop.iterations < scripts::least_hot_share * most || (!is_scalar && !is_serial)) continue;
      const Loop& record = analysis.records.at(loop.statement.as<stmt::For>()->counter);
      const std::string obstacle = obstacle_in(loop, record);
      const std::string state = fmt::format("{}{}{}", is_scalar ? "scalar" : "",
                                            is_scalar && is_serial ? " and " : "", is_serial ? "serial" : "");
      // A line break in a name would end the comment that holds the note.
      std::string note =
          fmt::format("loop '{}' of '{}' is {}: {}", record.name, stage.name(), state, obstacle);
      std::ranges::replace_if(note, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, ' ');
      if (!obstacle.empty() && !contains(notes, note)) notes.push_back(note);
    }
  }
  return notes;
}

}  // namespace weft
