// The directives that change which stages there are around a script.

#include <algorithm>
#include <ranges>

#include "directives/table.h"
#include "scripts/loop_names.h"
#include "scripts/translation.h"

namespace weft::directives {

void only_for_scripts(ScheduledStages& /*stages*/, const Directive& directive) {
  refuse(directive, "'{}' is not a script. Use compute_at to let stages share a loop", directive.stage);
}

void as_compute(ScheduledStages& stages, const Directive& directive) {
  substitute_inlined(stages);
  const ScheduledStage& script = stages.target_of(directive);
  if (script.stage.kind != StageKind::script) refuse(directive, "'{}' is not a script", script.name());
  const auto is_placed_in_it = [&](const ScheduledStage& each) {
    return each.compute_site.consumer == script.name();
  };
  if (!script.directives.empty() || std::ranges::any_of(stages.all, is_placed_in_it))
    refuse(directive, "'{}' is scheduled already; schedule the new stages instead, after this directive",
           script.name());
  const auto translation = scripts::translated(stages, script);
  if (const auto* reason = std::get_if<std::string>(&translation)) refuse(directive, "{}", *reason);

  auto place = stages.all.erase(stages.all.begin() +
                                static_cast<std::ptrdiff_t>(stages.position(directive.stage, directive)));
  std::vector<Tensor> results;
  for (const StagePtr& stage : std::get<std::vector<StagePtr>>(translation)) {
    place = stages.all.emplace(place, *stage, contains(stages.op.outputs(), stage->name, &Tensor::name)) + 1;
    results.emplace_back(stage);
  }
  stages.point_reads_at(results);
}

void pack_for_script(ScheduledStages& stages, const Directive& directive) {
  const ScheduledStage& script = stages.target_of(directive);
  const Tensor source = script.tensor_read(directive.names[0], directive);
  const scripts::LoopRecords records = scripts::named_loops(script.stage.body, script.directives);
  // For each axis, whether the vector loop moves it, and the depth of the innermost loop that does.
  std::vector<std::pair<bool, size_t>> ranks(source.rank());
  scripts::for_each_load(script.stage.body, [&](const Expr& load, const scripts::Path& path) {
    for (size_t depth = 0; depth < path.size() && load->tensor == source; ++depth) {
      const auto* loop = path[depth].statement.as<stmt::For>();
      if (loop == nullptr || !records.contains(loop->counter)) continue;
      const bool is_vector =
          loop->kind == LoopKind::vectorized ||
          scripts::is_named_by(records.at(loop->counter).name, script.directives, {"vectorize"});
      for (size_t axis = 0; axis < ranks.size(); ++axis) {
        if (ir::uses(load->args[axis], loop->counter))
          ranks[axis] = std::max(ranks[axis], {is_vector, depth + 1});
      }
    }
  });
  cache_read(stages, directive);
  ScheduledStage& copy = stages.all[stages.position(directive.names[1], directive)];
  std::ranges::stable_sort(copy.storage_order, {}, [&](size_t axis) { return ranks[axis]; });
}

}  // namespace weft::directives
