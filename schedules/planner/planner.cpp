// Takes the planner's steps: chooses the stages, groups them from the outputs back, and plans each one's
// loops.

#include <algorithm>

#include "analysis/loop_space.h"
#include "planner/steps.h"
#include "weft/dsl/external.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/lower.h"

namespace weft {
namespace planner {
namespace {

std::optional<BlockSite> plan_loops(Draft& draft, const std::string& name, const Scope& scope) {
  const Stage& stage = draft.stage(name).stage;
  // Names such as "i.inner" are the planner's own to make.
  const auto has_clashing_name = [&](const Axis& axis) {
    return std::ranges::any_of(draft.stage(name).loops,
                               [&](const Loop& loop) { return loop.name.starts_with(axis.name() + "."); }) &&
           draft.stage(name).has_loop(axis.name());
  };
  if (is_external(stage) || likely_count(stage.axes) == 0 ||
      std::ranges::any_of(all_axes(stage), has_clashing_name))
    return std::nullopt;
  if (stage.reducer) return plan_reduction(draft, name, scope);
  stage.kind == StageKind::script ? plan_script(draft, name) : plan_map(draft, name, scope);
  return std::nullopt;
}

// A stage of partial results has the task as its last axis.
void plan_tasks_of_parts(Draft& draft, const std::string& name) {
  const ScheduledStage& stage = draft.stage(name);
  const std::string task = stage.stage.axes.back().name();
  Names order = {task};
  for (const Loop& loop : stage.loops) {
    if (loop.name != task) order.push_back(loop.name);
  }
  draft.order(name, order);
  draft.add(Schedule().parallel(name, task));
  plan_loops(draft, name, {.outer_loops = 1, .site = {name, task}, .may_use_threads = false});
}

// Plans `host` and what is computed inside it, and takes those from `waiting`.
void plan_group(Draft& draft, const std::string& host, Names& waiting) {
  const std::map<std::string, Scope> scopes = form_group(draft, host, waiting);
  const std::optional<BlockSite> block = plan_loops(draft, host, scopes.at(host));
  draft.hand_over_copies(waiting);
  Names left;
  for (const std::string& name : waiting) {
    const bool goes_in_block = block && contains(block->operands, name) && !draft.stage(name).is_output &&
                               !draft.stage(name).stage.reducer &&
                               draft.stage(name).stage.kind == StageKind::compute &&
                               draft.readers(name) == Names{host};
    if (scopes.contains(name)) {
      plan_loops(draft, name, scopes.at(name));
    } else if (goes_in_block && draft.choose(name, "fuse", true)) {
      draft.add(Schedule().compute_at(name, host, block->loop));
      if (!block->strip.empty()) draft.add(Schedule().store_at(name, host, block->strip));
      plan_loops(draft, name, {.may_use_threads = block->has_threads_inside});
    } else {
      left.push_back(name);
    }
  }
  waiting = left;
  draft.hand_over_copies(waiting);
}

Plan fused_plan(Draft draft) {
  translate_scripts(draft);
  inline_cheap_stages(draft);
  append_to_scripts(draft);
  write_out_short_reductions(draft);
  join_sibling_reductions(draft);
  precompute_repeated_parts(draft);
  const Names partials = factor_long_reductions(draft);
  inline_reductions(draft, partials);

  Names waiting = draft.stored_stages();
  std::erase_if(waiting, [&](const std::string& name) { return contains(partials, name); });
  for (const std::string& name : partials) plan_tasks_of_parts(draft, name);
  draft.hand_over_copies(waiting);
  while (!waiting.empty()) {
    const std::string host = waiting.back();
    waiting.pop_back();
    plan_group(draft, host, waiting);
  }
  return with_hoisted_packs(draft);
}

// Each stage has finished with an input before the next one starts.
Plan plan_stage_by_stage(Draft draft) {
  for (Names waiting = draft.stored_stages(); !waiting.empty(); draft.hand_over_copies(waiting)) {
    const std::string name = waiting.back();
    waiting.pop_back();
    plan_loops(draft, name, {});
  }
  return with_hoisted_packs(draft);
}

bool is_safe_in_place(const Plan& plan) {
  try {
    static_cast<void>(lower(plan.op, plan.schedule));
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Plan plan_by_structure(const Operator& op, const Target& target, Knobs& knobs, bool hoists) {
  Plan plan = fused_plan({op, target, knobs, hoists});
  if (op.updates().empty()) return with_single_row_variant(plan, target);
  if (is_safe_in_place(plan)) return plan;
  Knobs defaults;
  plan = plan_stage_by_stage({op, target, defaults, hoists});
  // What is refused even as it is written is reported in those terms.
  return is_safe_in_place(plan) ? plan : Plan{op, Schedule()};
}

}  // namespace planner

Schedule generic_schedule(const Operator& op, const Target& target) {
  Knobs defaults;
  return planner::plan_by_structure(op, target, defaults, false).schedule;
}

}  // namespace weft
