// The directives that keep a tile of a reduction's totals close, and that give its steps to an instruction.

#include <algorithm>

#include "analysis/loop_space.h"
#include "directives/compute_editor.h"
#include "directives/table.h"
#include "weft/dsl/intrinsic_match.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

Loop& reduction_loop(ScheduledStage& stage, const Directive& directive) {
  stage.directives.push_back(directive);
  Loop& loop = stage.loops[stage.loop_position(directive.names[0], directive)];
  if (!loop.is_reduction) refuse(directive, "'{}' is not a reduction loop", loop.name);
  return loop;
}

bool is_in_tile(const Loop& loop) {
  return loop.is_reduction || loop.kind == LoopKind::unrolled || loop.kind == LoopKind::vectorized;
}

void check_intrinsic(const ScheduledStage& stage, size_t position) {
  const Loop& loop = stage.loops[position];
  const Directive& directive = loop.kind_directive;
  const Intrinsic& intrinsic = *loop.intrinsic;
  const auto vector = std::ranges::find(stage.loops, LoopKind::vectorized, &Loop::kind);
  if (position + 1 != stage.loops.size() || vector == stage.loops.end())
    refuse(directive, "'{}' must be the innermost loop, inside a vectorized one", loop.name);
  const Expr extent = LoopSpace(stage).loops()[position].extent();
  if (extent.as_integer().value_or(intrinsic.steps()) % intrinsic.steps() != 0) {
    refuse(directive, "'{}' has {} iterations, and '{}' takes {} at once; split the loop by that", loop.name,
           extent->integer, intrinsic.name, intrinsic.steps());
  }
  const GuardedTerms sum = guarded_terms(stage.stage);
  const Expr total = ir::variable("total", sum.terms[0].dtype());
  const Expr next = ir::variable("next", total.dtype());
  if (sum.terms.size() != 1 || total.dtype() == boolean || stage.stage.reducer->order() != Order::any ||
      !ir::same(stage.stage.reducer->step({total}, {next})[0], total + next)) {
    refuse(directive, "'{}' adds its steps up, and '{}' is no such sum", intrinsic.name, stage.name());
  }
  if (!match_term(intrinsic, sum.terms[0])) {
    const std::vector<Tensor>& operands = intrinsic.definition.inputs();
    refuse(directive, "the result would change: '{}' sums {}, and '{}' is exact only for {} of {} and {}{}",
           stage.name(), to_string(sum.terms[0]), intrinsic.name, to_string(term_of(intrinsic)),
           to_string(operands[0].dtype()), to_string(operands[1].dtype()),
           term_of(intrinsic).dtype() == i16 ? " whose sums cannot overflow" : "");
  }
}

}  // namespace

void place_accumulators(ScheduledStage& stage) {
  std::vector<Loop>& loops = stage.loops;
  for (size_t i = 0; i < loops.size(); ++i) {
    if (loops[i].intrinsic) check_intrinsic(stage, i);
  }
  const auto first = std::ranges::find(loops, true, &Loop::is_reduction);
  if (first == loops.end()) return;
  // The result has the type and the values of the finished totals, so it cannot hold the unfinished ones.
  if (stage.finish().defined()) first->is_accumulated = true;
  const auto tile = std::find_if_not(loops.rbegin(), loops.rend(), is_in_tile).base();
  const auto around_tile = std::ranges::find(tile, loops.end(), true, &Loop::is_reduction);
  const auto lanes = std::ranges::find_if(
      loops, [](const Loop& loop) { return loop.is_reduction && loop.kind == LoopKind::vectorized; });
  if (stage.has_register_tile && around_tile != loops.end()) around_tile->is_accumulated = true;
  if (lanes == loops.end()) return;
  const auto holder = around_tile <= lanes ? around_tile : first;
  if (std::none_of(holder, lanes + 1, std::mem_fn(&Loop::is_accumulated))) holder->is_accumulated = true;
}

namespace directives {

void accumulate(ScheduledStages& stages, const Directive& directive) {
  reduction_loop(stages.target_of(directive), directive).is_accumulated = true;
}

void register_tile(ScheduledStages& stages, const Directive& directive) {
  ScheduledStage& stage = stages.target_of(directive);
  ComputeEditor editor(stage);
  const auto edit = [&](const LoopNest::Names& loops, const std::function<void(LoopNest&)>& change) {
    editor.edit(loops, directive, change);
  };
  const auto set_kind = [&](const std::string& name, LoopKind kind) {
    edit({name}, [&](LoopNest& nest) {
      Loop& loop = nest.loops[nest.loop_position(name, directive)];
      loop.kind = kind;
      loop.kind_directive = directive;
    });
  };
  const int lanes = directive.numbers.back();
  if (lanes < 1) refuse(directive, "a vector has at least 1 lane, not {}", lanes);
  for (size_t i = 0; i < directive.names.size(); ++i) {
    const std::string& name = directive.names[i];
    if (stage.loops[stage.loop_position(name, directive)].is_reduction)
      refuse(directive, "'{}' is a reduction loop, and a tile is made of results", name);
    edit({name}, [&](LoopNest& nest) { nest.split(name, directive.numbers[i], directive); });
    std::string inner = name + ".inner";
    const auto moved =
        stage.loops.begin() + static_cast<std::ptrdiff_t>(stage.loop_position(inner, directive));
    std::rotate(moved, moved + 1, stage.loops.end());
    const bool is_vector = i + 1 == directive.names.size() && lanes > 1;
    if (is_vector && directive.numbers[i] > lanes) {
      edit({inner}, [&](LoopNest& nest) { nest.split(inner, lanes, directive); });
      set_kind(inner + ".outer", LoopKind::unrolled);
      inner += ".inner";
    }
    set_kind(inner, is_vector ? LoopKind::vectorized : LoopKind::unrolled);
  }
  stage.has_register_tile = true;
}

void tensorize(ScheduledStages& stages, const Directive& directive) {
  const Intrinsic* intrinsic =
      directive.intrinsic ? directive.intrinsic.get() : Intrinsic::named(directive.names[1]);
  if (intrinsic == nullptr) {
    position_in(Intrinsic::builtin(), &Intrinsic::name, directive.names[1], directive, "Weft", "intrinsic");
    return;
  }
  if (const std::string flaw = flaw_in(*intrinsic); !flaw.empty()) refuse(directive, "{}", flaw);
  Loop& loop = reduction_loop(stages.target_of(directive), directive);
  if (loop.kind != LoopKind::serial && loop.kind != LoopKind::unrolled)
    refuse(directive, "'{}' is already taken by {}", loop.name, to_string(loop.kind_directive));
  loop.kind = LoopKind::unrolled;
  loop.kind_directive = directive;
  loop.intrinsic = std::make_shared<const Intrinsic>(*intrinsic);
}

}  // namespace directives
}  // namespace weft
