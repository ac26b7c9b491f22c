// The directives that shape loops. The first group serves compute stages and scripts alike.

#include "directives/table.h"

namespace weft::directives {
namespace {

void split_loop(LoopEditor& editor, const std::string& loop, int factor, const Directive& directive) {
  editor.edit({loop}, directive, [&](LoopNest& nest) { nest.split(loop, factor, directive); });
}

void reorder_loops(LoopEditor& editor, const LoopNest::Names& order, const Directive& directive) {
  editor.edit(order, directive, [&](LoopNest& nest) { nest.reorder(order, directive); });
}

void change_loop(LoopEditor& editor, const Directive& directive, const std::function<void(Loop&)>& change) {
  editor.edit({directive.names[0]}, directive,
              [&](LoopNest& nest) { change(nest.loops[nest.loop_position(directive.names[0], directive)]); });
}

void set_kind(LoopEditor& editor, const Directive& directive, LoopKind kind) {
  change_loop(editor, directive, [&](Loop& loop) {
    loop.kind = kind;
    loop.kind_directive = directive;
  });
}

ScheduledStage& reshaped_stage(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = stages.target_of(directive);
  stage.directives.push_back(directive);
  return stage;
}

}  // namespace

void split(LoopEditor& editor, const Directive& directive) {
  split_loop(editor, directive.names[0], directive.numbers[0], directive);
}

void split_into(LoopEditor& editor, const Directive& directive) {
  editor.edit(directive.names, directive,
              [&](LoopNest& nest) { nest.split_into(directive.names[0], directive.numbers[0], directive); });
}

void tile(LoopEditor& editor, const Directive& directive) {
  for (size_t i = 0; i < directive.names.size(); ++i)
    split_loop(editor, directive.names[i], directive.numbers[i], directive);
  LoopNest::Names order;
  for (const char* part : {".outer", ".inner"}) {
    for (const std::string& name : directive.names) order.push_back(name + part);
  }
  reorder_loops(editor, order, directive);
}

void fuse(LoopEditor& editor, const Directive& directive) {
  const LoopNest::Names parts(directive.names.begin(), directive.names.end() - 1);
  editor.edit(parts, directive, [&](LoopNest& nest) { nest.fuse(parts, directive.names.back(), directive); });
}

void reorder(LoopEditor& editor, const Directive& directive) {
  reorder_loops(editor, directive.names, directive);
}
void vectorize(LoopEditor& editor, const Directive& directive) {
  set_kind(editor, directive, LoopKind::vectorized);
}
void unroll(LoopEditor& editor, const Directive& directive) {
  set_kind(editor, directive, LoopKind::unrolled);
}
void parallel(LoopEditor& editor, const Directive& directive) {
  set_kind(editor, directive, LoopKind::parallel);
}

void assume_independent(LoopEditor& editor, const Directive& directive) {
  change_loop(editor, directive, [](Loop& loop) { loop.is_assumed_independent = true; });
}

void partition(LoopEditor& editor, const Directive& directive) {
  change_loop(editor, directive, [](Loop& loop) { loop.is_partitioned = true; });
}

void prefetch(LoopEditor& editor, const Directive& directive) {
  constexpr int farthest = 4096;
  if (directive.numbers[0] < 0 || directive.numbers[0] > farthest) {
    refuse(directive, "the distance must be between 0 and {}", farthest);
  }
  change_loop(editor, directive, [&](Loop& loop) { loop.prefetches.push_back(directive); });
}

void unswitch(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = reshaped_stage(stages, directive);
  stage.loops[stage.loop_position(directive.names[0], directive)].is_unswitched = true;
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
