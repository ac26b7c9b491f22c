// The legality of loop directives on a compute stage.

#include "directives/compute_editor.h"

#include "directives/table.h"

namespace weft {
namespace {

LoopNest::Names reduction_loops(const LoopNest& nest) {
  LoopNest::Names names;
  for (const Loop& loop : nest.loops) {
    if (loop.is_reduction) names.push_back(loop.name);
  }
  return names;
}

void require_plain(const Loop& consumed, const Directive& directive) {
  if (consumed.kind != LoopKind::serial) {
    refuse(directive, "'{}' is already taken by {}; split and fuse loops before that", consumed.name,
           to_string(consumed.kind_directive));
  }
  if (consumed.is_partitioned || consumed.is_unswitched || !consumed.prefetches.empty()) {
    refuse(directive,
           "'{}' already has a partition or prefetch, or is unswitched; split and fuse loops before that",
           consumed.name);
  }
}

void check_change(const Loop& before, const Loop& after, bool is_ordered, const Directive& directive) {
  if (after.is_assumed_independent)
    refuse(directive, "'{}' is not a script, so Weft knows which of its loops are independent",
           directive.stage);
  if (before.kind != LoopKind::serial && before.kind != after.kind)
    refuse(directive, "'{}' is already taken by {}", before.name, to_string(before.kind_directive));
  const bool shares_steps =
      after.kind == LoopKind::parallel || (after.kind == LoopKind::vectorized && is_ordered);
  if (after.is_reduction && shares_steps) {
    refuse(directive,
           "the result would change: '{}' is a reduction loop, so all its iterations update the same "
           "element. {}",
           after.name,
           is_ordered ? "If the reducer's order does not matter, make it with Order::any"
                      : "Use rfactor to give each iteration a result of its own");
  }
}

}  // namespace

void ComputeEditor::edit(const LoopNest::Names& loops, const Directive& directive,
                         const std::function<void(LoopNest&)>& change) {
  stage_.directives.push_back(directive);
  std::vector<Loop> named;
  for (const std::string& name : loops) named.push_back(stage_.loops[stage_.loop_position(name, directive)]);
  const LoopNest::Names steps = reduction_loops(stage_);
  const size_t relation_count = stage_.relations.size();
  change(stage_);

  if (stage_.relations.size() > relation_count) {
    for (const Loop& loop : named) require_plain(loop, directive);
    return;
  }
  const bool is_ordered = stage_.stage.reducer && stage_.stage.reducer->order() == Order::fixed;
  for (const Loop& loop : named)
    check_change(loop, stage_.loops[stage_.loop_position(loop.name, directive)], is_ordered, directive);
  if (is_ordered && reduction_loops(stage_) != steps) {
    refuse(directive,
           "the result would change: reducer '{}' reduces in a fixed order, so {} must stay in that order. "
           "If its order does not matter, make it with Order::any",
           stage_.stage.reducer->name(), quoted_list(steps));
  }
}

}  // namespace weft
