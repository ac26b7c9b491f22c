// The directives that give a part of a stage's expression a stage of its own.

#include <algorithm>
#include <cmath>

#include "analysis/operands.h"
#include "directives/table.h"
#include "weft/dsl/stage_parts.h"
#include "weft/schedules/vector_access.h"

namespace weft::directives {
namespace {

// Makes the directive's stage read `part` from a new stage, which goes just before it.
ScheduledStage& store_apart(ScheduledStages& stages, const Directive& directive, const RepeatedPart& part) {
  Stage stage{.kind = StageKind::compute,
              .name = directive.names.back(),
              .where = directive.where,
              .axes = part.axes};
  require_unused(stages, stage.name, directive);
  stage.values = {with_loads_in_range(part.value, Facts().with_axes(part.axes))};
  stage.results = {{stage.name, part.part.dtype()}};
  for (const Axis& axis : part.axes) stage.results[0].shape.push_back(axis.extent());

  ScheduledStage copy(stage, false);
  const size_t position = stages.position(directive.stage, directive);
  const Expr load = ir::load(copy.results[0], part.indices);
  Stage& reader = stages.all[position].stage;
  reader = rewrite_stage(reader, [&](const Expr& node) { return ir::same(node, part.part) ? load : node; });
  return *stages.all.insert(stages.all.begin() + static_cast<std::ptrdiff_t>(position), std::move(copy));
}

// The copy writes the same vectors that are read from it, and walks its source from front to back.
void schedule_copy(ScheduledStage& copy, const std::vector<Loop>& packed, const Directive& directive) {
  LoopSpace space(copy);
  const std::vector<Expr> sources = loads_in(copy.stage.values);
  std::map<std::string, double> steps;
  double lane_step = 0;
  for (size_t i = 0; i < packed.size(); ++i) {
    const double step = sources.empty() ? 0 : std::abs(space.step(sources[0], i));
    if (packed[i].kind != LoopKind::vectorized && packed[i].kind != LoopKind::unrolled) {
      steps[packed[i].name] = step;
      continue;
    }
    copy.loops[i].kind = packed[i].kind;
    copy.loops[i].kind_directive = packed[i].kind_directive;
    copy.whole_axes.insert(i);
    if (packed[i].kind == LoopKind::vectorized) lane_step = step;
  }
  const auto tile = std::stable_partition(copy.loops.begin(), copy.loops.end(),
                                          [](const Loop& loop) { return loop.kind == LoopKind::serial; });
  std::ranges::stable_sort(copy.loops.begin(), tile, std::greater(),
                           [&](const Loop& loop) { return steps.at(loop.name); });
  if (tile == copy.loops.begin()) return;
  const auto innermost = static_cast<size_t>(tile - copy.loops.begin() - 1);
  const std::string along = copy.loops[innermost].name;
  const bool transposes = lane_step > widest_shuffled_step && steps.at(along) == 1 &&
                          copy.loops.back().kind == LoopKind::vectorized &&
                          !copy.has_loop(along + ".inner") && !copy.has_loop(along + ".outer");
  if (transposes) {
    copy.split(along, transposed_together, directive);
    const auto inner = copy.loops.begin() + static_cast<std::ptrdiff_t>(innermost) + 1;
    inner->kind = LoopKind::unrolled;
    inner->kind_directive = directive;
    std::rotate(inner, inner + 1, copy.loops.end());
  }
  copy.loops[innermost].is_partitioned = true;
}

}  // namespace

void pack(ScheduledStages& stages, const Directive& directive) {
  substitute_inlined(stages);
  ScheduledStage& stage = stages.target_of(directive);
  if (stage.stage.kind == StageKind::script) return pack_for_script(stages, directive);
  const Tensor source = stage.tensor_read(directive.names[0], directive);
  LoopSpace space(stage);
  LoopSet vector_loops;
  for (size_t i = 0; i < stage.loops.size(); ++i)
    vector_loops[i] = stage.loops[i].kind == LoopKind::vectorized;
  const std::vector<Expr> terms = terms_of(stage);
  const Expr load = load_to_pack(source.name(), terms, space, vector_loops);
  if (!load.defined())
    refuse(directive, "the terms that '{}' reduces do not read '{}'", stage.name(), source.name());
  const Expr operand = operand_around(load, terms, space);
  if (!operand.defined()) {
    refuse(directive,
           "'{}' is read at indices that are checked as the kernel runs, so a copy could fail where "
           "'{}' does not. Clamp them",
           source.name(), stage.name());
  }

  RepeatedPart part{.part = operand, .value = space.in_loops(operand)};
  std::vector<Loop> packed;
  for (size_t i = 0; i < stage.loops.size(); ++i) {
    if (!ir::uses(part.value, space.loops()[i])) continue;
    part.axes.push_back(space.loops()[i]);
    part.indices.push_back(space.in_axes(i));
    packed.push_back(stage.loops[i]);
  }
  if (packed.size() > max_rank) refuse(directive, "the copy would have more than {} axes", max_rank);
  schedule_copy(store_apart(stages, directive, part), packed, directive);
}

void precompute(ScheduledStages& stages, const Directive& directive) {
  substitute_inlined(stages);
  const ScheduledStage& stage = stages.target_of(directive);
  const std::vector<Axis> axes = all_axes(stage.stage);
  const Axis& axis =
      axes[position_in(axes, &Axis::name, directive.names[0], directive, stage.name(), "axis")];
  const std::vector<RepeatedPart> parts = repeated_parts(stage, axis);
  if (parts.empty())
    refuse(directive, "the iterations of '{}' repeat no work in '{}', other than plain reads", axis.name(),
           stage.name());
  store_apart(stages, directive, parts[0]);
}

}  // namespace weft::directives
