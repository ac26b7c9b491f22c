#include <algorithm>

#include "directives.h"

namespace weft::directives {
namespace {

ScheduledStage& reshaped_stage(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = stages.target_of(directive);
  stage.directives.push_back(directive);
  return stage;
}

Loop& named_loop(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = reshaped_stage(stages, directive);
  return stage.loops[stage.loop_position(directive.names[0], directive)];
}

void require_plain(const Loop& loop, const Directive& directive) {
  if (loop.kind != LoopKind::serial) {
    refuse(directive, "'{}' is already taken by {}; split and fuse loops before that", loop.name,
           to_string(loop.kind_directive));
  }
  if (loop.is_partitioned || loop.is_unswitched || !loop.prefetches.empty()) {
    refuse(directive,
           "'{}' already has a partition or prefetch, or is unswitched; split and fuse loops before that",
           loop.name);
  }
}

// Replaces the loops `relation.from`, which start at `position`, with `relation.to`.
void derive(ScheduledStage& stage, size_t position, const LoopRelation& relation,
            const Directive& directive) {
  const auto first = stage.loops.begin() + static_cast<std::ptrdiff_t>(position);
  const auto last = first + std::ssize(relation.from);
  std::vector<Loop> derived;
  for (const std::string& name : relation.to) {
    const auto consumed = [&](const LoopRelation& earlier) {
      return std::ranges::count(earlier.from, name) != 0;
    };
    if (std::ranges::count(stage.loops, name, &Loop::name) != 0 ||
        std::ranges::any_of(stage.relations, consumed)) {
      refuse(directive, "'{}' has already had a loop named '{}'", stage.name(), name);
    }
    derived.push_back({.name = name, .is_reduction = first->is_reduction});
  }
  for (auto loop = first; loop != last; ++loop) require_plain(*loop, directive);
  stage.loops.insert(stage.loops.erase(first, last), derived.begin(), derived.end());
  if (stage.loops.size() > max_loops) refuse(directive, "a stage has at most {} loops", max_loops);
  stage.relations.push_back(relation);
}

void split_loop(ScheduledStage& stage, const std::string& loop, int factor, const Directive& directive) {
  const size_t position = stage.loop_position(loop, directive);
  if (factor < 1) refuse(directive, "a factor must be at least 1, not {}", factor);
  derive(stage, position, {{loop}, {loop + ".outer", loop + ".inner"}, factor}, directive);
}

std::vector<std::string> reduction_loops(const ScheduledStage& stage) {
  std::vector<std::string> names;
  for (const Loop& loop : stage.loops) {
    if (loop.is_reduction) names.push_back(loop.name);
  }
  return names;
}

void reorder_loops(ScheduledStage& stage, const std::vector<std::string>& names, const Directive& directive) {
  const std::vector<std::string> steps_before = reduction_loops(stage);
  std::vector<Loop> ordered;
  std::set<size_t> places;
  for (const std::string& name : names) {
    const size_t position = stage.loop_position(name, directive);
    if (!places.insert(position).second) refuse(directive, "'{}' is named twice", name);
    ordered.push_back(stage.loops[position]);
  }
  auto next = ordered.begin();
  for (const size_t place : places) stage.loops[place] = *next++;
  if (reduction_loops(stage) != steps_before && stage.stage.reducer->order() == Order::fixed) {
    refuse(directive,
           "the result would change: reducer '{}' folds in a fixed order, so {} must stay in that order. If "
           "its order "
           "does not matter, make it with Order::any",
           stage.stage.reducer->name(), quoted_list(steps_before));
  }
}

void set_kind(ScheduledStages& stages, const Directive& directive, LoopKind kind) {
  Loop& loop = named_loop(stages, directive);
  if (loop.kind != LoopKind::serial && loop.kind != kind) {
    refuse(directive, "'{}' is already taken by {}", loop.name, to_string(loop.kind_directive));
  }
  if (loop.is_reduction && kind != LoopKind::unrolled) {
    refuse(
        directive,
        "the result would change: '{}' is a reduction loop, so all its rounds update the same element. Use "
        "rfactor to give each round a result of its own",
        loop.name);
  }
  loop.kind = kind;
  loop.kind_directive = directive;
}

}  // namespace

void split(ScheduledStages& stages, const Directive& directive) {
  split_loop(reshaped_stage(stages, directive), directive.names[0], directive.numbers[0], directive);
}

void tile(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = reshaped_stage(stages, directive);
  for (size_t i = 0; i < directive.names.size(); ++i)
    split_loop(stage, directive.names[i], directive.numbers[i], directive);
  std::vector<std::string> order;
  for (const char* part : {".outer", ".inner"}) {
    for (const std::string& name : directive.names) order.push_back(name + part);
  }
  reorder_loops(stage, order, directive);
}

void fuse(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = reshaped_stage(stages, directive);
  const std::vector<std::string> parts(directive.names.begin(), directive.names.end() - 1);
  const size_t first = stage.loop_position(parts[0], directive);
  for (size_t i = 1; i < parts.size(); ++i) {
    if (stage.loop_position(parts[i], directive) != first + i) {
      refuse(directive, "'{}' is not directly inside '{}'; reorder the loops first", parts[i], parts[i - 1]);
    }
    if (stage.loops[first + i].is_reduction != stage.loops[first].is_reduction) {
      refuse(directive, "only one of '{}' and '{}' is a reduction loop", parts[0], parts[i]);
    }
  }
  derive(stage, first, {parts, {directive.names.back()}}, directive);
}

void reorder(ScheduledStages& stages, const Directive& directive) {
  reorder_loops(reshaped_stage(stages, directive), directive.names, directive);
}

void vectorize(ScheduledStages& stages, const Directive& directive) {
  set_kind(stages, directive, LoopKind::vectorized);
}

void unroll(ScheduledStages& stages, const Directive& directive) {
  set_kind(stages, directive, LoopKind::unrolled);
}

void parallel(ScheduledStages& stages, const Directive& directive) {
  set_kind(stages, directive, LoopKind::parallel);
}

void partition(ScheduledStages& stages, const Directive& directive) {
  named_loop(stages, directive).is_partitioned = true;
}

void unswitch(ScheduledStages& stages, const Directive& directive) {
  named_loop(stages, directive).is_unswitched = true;
}

void prefetch(ScheduledStages& stages, const Directive& directive) {
  constexpr int farthest = 4096;
  if (directive.numbers[0] < 0 || directive.numbers[0] > farthest) {
    refuse(directive, "the distance must be between 0 and {}", farthest);
  }
  named_loop(stages, directive).prefetches.push_back(directive);
}

void guard_tail(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = reshaped_stage(stages, directive);
  std::vector<std::string> split_loops;
  for (LoopRelation& relation : stage.relations) {
    if (!relation.is_split()) continue;
    if (relation.from[0] == directive.names[0]) {
      relation.guards_tail = true;
      return;
    }
    split_loops.push_back(relation.from[0]);
  }
  refuse(directive, "'{}' has not been split. The loops of '{}' that have are {}", directive.names[0],
         stage.name(), quoted_list(split_loops));
}

}  // namespace weft::directives
