// Checks that stages are computed and stored at legal places, and what stands inside vector loops.

#include <algorithm>

#include "directives/table.h"

namespace weft {
namespace {

struct Level {
  const ScheduledStage* stage;
  Loop loop;

  bool operator==(const Level& other) const { return stage == other.stage && loop.name == other.loop.name; }
};

// The loops around a site, outermost first.
std::vector<Level> levels_around(const ScheduledStages& stages, const Site& site) {
  if (site.is_root()) return {};
  const ScheduledStage& consumer = stages.all[stages.position(site.consumer, site.directive)];
  // A script's loops are known only once it is lowered.
  if (consumer.stage.kind == StageKind::script) return {{&consumer, {.name = site.loop}}};
  std::vector<Level> levels = levels_around(stages, consumer.compute_site);
  const size_t last = consumer.loop_position(site.loop, site.directive);
  for (size_t i = 0; i <= last; ++i) levels.push_back({&consumer, consumer.loops[i]});
  return levels;
}

bool encloses(const std::vector<Level>& outer, const std::vector<Level>& inner) {
  return outer.size() <= inner.size() && std::equal(outer.begin(), outer.end(), inner.begin());
}

void check_vector_loop(const ScheduledStage& stage) {
  const auto vector = std::ranges::find(stage.loops, LoopKind::vectorized, &Loop::kind);
  for (auto loop = vector; loop != stage.loops.end(); ++loop) {
    if (loop != vector && (loop->kind == LoopKind::vectorized || loop->kind == LoopKind::parallel)) {
      refuse(loop->kind_directive, "'{}' is inside the vectorized loop '{}'", loop->name, vector->name);
    }
    if (!loop->prefetches.empty()) {
      refuse(loop->prefetches[0], "it must go outside the vectorized loop '{}'", vector->name);
    }
  }
}

void check_compute_site(const ScheduledStages& stages, const ScheduledStage& stage) {
  const Site& site = stage.compute_site;
  if (site.is_root()) return;
  if (&stages.all[stages.position(site.consumer, site.directive)] <= &stage) {
    refuse(site.directive, "'{}' does not depend on '{}'", site.consumer, stage.name());
  }
  const std::vector<Level> levels = levels_around(stages, site);
  for (const Level& level : levels) {
    if (level.loop.kind != LoopKind::vectorized) continue;
    refuse(site.directive,
           "a stage cannot be computed inside the vectorized loop '{}'; use a loop outside it, or "
           "compute_inline",
           level.loop.name);
  }
  const auto reduces = [](const Level& level) { return level.loop.is_reduction; };
  const ScheduledStage& host = *levels.back().stage;
  if (stage.is_output && host.stage.kind == StageKind::script)
    refuse(site.directive, "'{}' is an output, and a script's loop may not read all of it", stage.name());
  if (stage.is_output && (!host.compute_site.is_root() || std::ranges::any_of(levels, reduces))) {
    refuse(site.directive,
           "'{}' is an output, so it can share only a loop over the results of a stage that is "
           "computed at the root",
           stage.name());
  }
  const auto reads_stage = [&](const Expr& node) {
    return node->op == Op::load && stage.makes(node->tensor);
  };
  const auto is_own_step = [&](const Level& level) { return level.stage == &host && reduces(level); };
  if (host.finish().defined() && ir::contains(host.finish(), reads_stage) &&
      std::ranges::any_of(levels, is_own_step))
    refuse(site.directive, "'{}' also reads '{}' once its reduction has ended", host.name(), stage.name());
  for (const ScheduledStage& reader : stages.all) {
    if (&reader <= &stage || reader.name() == site.consumer || !reader.reads(stage)) continue;
    if (encloses(levels, levels_around(stages, reader.compute_site))) continue;
    refuse(site.directive, "'{}' is also read by '{}', which is computed outside that loop", stage.name(),
           reader.name());
  }
}

void check_store_site(const ScheduledStages& stages, const ScheduledStage& stage) {
  if (!stage.store_site || stage.is_output) return;
  const Site& site = *stage.store_site;
  const std::vector<Level> stored = levels_around(stages, site);
  const std::vector<Level> computed = levels_around(stages, stage.compute_site);
  if (!computed.empty() && computed[0].stage->stage.kind == StageKind::script &&
      (stored.empty() || stored[0] != computed[0]))
    refuse(site.directive, "'{}' is computed in a script's loop, so it must be stored inside that loop too",
           stage.name());
  if (!encloses(stored, computed)) {
    refuse(site.directive, "'{}' must be stored at or outside the loop where it is computed", stage.name());
  }
  for (size_t i = stored.size(); i < computed.size(); ++i) {
    if (computed[i].loop.kind != LoopKind::parallel) continue;
    refuse(site.directive,
           "the result would change: the iterations of the parallel loop '{}' of '{}' would race on one "
           "buffer",
           computed[i].loop.name, computed[i].stage->name());
  }
}

}  // namespace

void check_placement(const ScheduledStages& stages) {
  // Consumers first, so that each chain of sites is known to end before it is followed.
  for (auto stage = stages.all.rbegin(); stage != stages.all.rend(); ++stage) {
    check_vector_loop(*stage);
    check_compute_site(stages, *stage);
  }
  for (const ScheduledStage& stage : stages.all) check_store_site(stages, stage);
}

}  // namespace weft
