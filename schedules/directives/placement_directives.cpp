// The directives that say where a stage is computed, and where and how it is stored.

#include <algorithm>

#include "directives/table.h"
#include "scripts/epilogue.h"
#include "weft/dsl/external.h"

namespace weft::directives {
namespace {

ScheduledStage& movable(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = stages.target_of(directive);
  if (stages.feeds_external_code(stage))
    refuse(directive, "a Halide pipeline reads '{}', so it is stored whole, as it is declared", stage.name());
  return stage;
}

ScheduledStage& intermediate(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = movable(stages, directive);
  if (stage.is_output) {
    refuse(directive,
           "'{}' is an output, so all of it is written to the caller's buffer. cache_write gives it a stage "
           "that can be placed",
           stage.name());
  }
  return stage;
}

ScheduledStage& stored(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = intermediate(stages, directive);
  stage.directives.push_back(directive);
  return stage;
}

// The loop is looked up once all directives are in, so a stage may be placed before its consumer is split.
Site site_of(const ScheduledStages& stages, const Directive& directive) {
  const ScheduledStage& consumer = stages.all[stages.position(directive.names[0], directive)];
  return {consumer.name(), directive.names[1], directive};
}

}  // namespace

void compute_at(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = movable(stages, directive);
  const ScheduledStage& host = stages.all[stages.position(directive.names[0], directive)];
  if (is_external(host.stage))
    refuse(directive, "'{}' is a Halide pipeline, whose loops are its own", host.name());
  if (host.stage.kind == StageKind::script && &host < &stage)
    return scripts::append_to_script(stages, directive);
  if (stage.is_output) stage.store_site = Site();
  stage.compute_site = site_of(stages, directive);
  stage.inlined.reset();
}

void compute_root(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = stages.target_of(directive);
  stage.compute_site = {.directive = directive};
  stage.inlined.reset();
}

void compute_inline(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = intermediate(stages, directive);
  if (stage.stage.reducer) {
    inline_reduction(stages, directive);
    return;
  }
  stages.has_new_inlining = true;
  stage.compute_site = {};
  stage.inlined = directive;
}

void bound(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = stages.target_of(directive);
  stage.directives.push_back(directive);
  stage.whole_axes.insert(stage.axis_position(directive.names[0], directive));
}

void store_at(ScheduledStages& stages, const Directive& directive) {
  stored(stages, directive).store_site = site_of(stages, directive);
}

void store_root(ScheduledStages& stages, const Directive& directive) {
  stored(stages, directive).store_site = Site{.directive = directive};
}

void store_in_registers(ScheduledStages& stages, const Directive& directive) {
  stored(stages, directive).in_registers = directive;
}

void storage_order(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = stored(stages, directive);
  std::vector<std::string> names;
  for (const Axis& axis : stage.stage.axes) names.push_back(axis.name());
  stage.storage_order = reordered_axes(stage.storage_order, names, directive);
}

void align_storage(ScheduledStages& stages, const Directive& directive) {
  constexpr int largest = 4096;
  ScheduledStage& stage = stored(stages, directive);
  const int multiple = directive.numbers[0];
  if (multiple < 1 || multiple > largest) refuse(directive, "the multiple must be between 1 and {}", largest);
  stage.storage_multiples[stage.axis_position(directive.names[0], directive)] = multiple;
}

}  // namespace weft::directives
