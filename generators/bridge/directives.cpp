// Replays each stage's splits and fusions in Halide, and then orders, marks and places its loops.

#include "bridge/directives.h"

#include <ranges>

#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/refusal.h"

namespace weft::bridge {
namespace {

using Halide::TailStrategy;
using Halide::VarOrRVar;

/// The loops of one compute stage. Halide gives each of its definitions a nest of its own.
class Nest {
 public:
  Nest(const ScheduledStage& stage, StageFuncs& funcs, const Scope& scope)
      : stage_(stage), funcs_(funcs), sizes_(scope), vars_(funcs.axes) {
    first_step_ = std::ranges::find(stage.loops, true, &Loop::is_reduction) - stage.loops.begin();
    for (const Axis& axis : all_axes(stage.stage)) extents_[axis.name()] = axis.extent();
    for (const LoopRelation& relation : stage.relations) derive(relation);
  }

  void schedule() {
    if (funcs_.totals.defined()) place_totals();
    if (funcs_.func.has_update_definition()) arrange(funcs_.func.update(), {.has_steps = true});
    const bool may_shift = !funcs_.func.has_update_definition() && stage_.compute_site.is_root();
    // Only whole tiles have the constant extents that keep a stage inside them fast.
    Expr has_whole_tiles = true;
    for (const LoopRelation& relation : stage_.relations) {
      if (may_shift && could_shift(relation) && !extents_.at(relation.from[0]).as_integer())
        has_whole_tiles = has_whole_tiles && extents_.at(relation.from[0]) >= relation.factor;
    }
    if (has_whole_tiles.as_integer() != 1)
      arrange(funcs_.func.specialize(sizes_.value(!has_whole_tiles)), {});
    arrange(funcs_.func, {.may_shift = may_shift});
  }

  [[nodiscard]] Halide::LoopLevel level(const std::string& loop) const {
    const bool is_in_totals = funcs_.totals.defined() && stage_.loop_position(loop, {}) >= first_step_;
    const Halide::Func& func = is_in_totals ? funcs_.totals : funcs_.func;
    return {func, vars_.at(loop)};
  }

  void prefetch(const Loop& loop, const Directive& directive, const ScheduledStages& stages,
                const Scope& scope) const {
    const std::string& tensor = directive.names[1];
    const std::vector<Tensor> reads = tensors_read(stage_.stage);
    const auto read = std::ranges::find(reads, tensor, &Tensor::name);
    const auto is_placed = [&](const ScheduledStage& each) {
      return each.makes(*read) && !each.storage_site().is_root();
    };
    if (read == reads.end() || std::ranges::any_of(stages.all, is_placed))
      refuse(directive,
             "Halide prefetches only what the stage itself reads, and what is stored outside its loops");
    if (read->stage()->results.size() > 1 || read->rank() == 0 ||
        contains(read->shape(), 0, &Expr::as_integer))
      refuse(directive, "Halide cannot prefetch a scalar, an empty tensor or a part of a tuple");
    const Source& source = scope.tensors.at(tensor);
    const bool is_in_totals = funcs_.totals.defined() && stage_.loop_position(loop.name, {}) >= first_step_;
    Halide::Func func = is_in_totals ? funcs_.totals : funcs_.func;
    Halide::Stage last = func.has_update_definition() ? func.update() : Halide::Stage(func);
    const VarOrRVar& var = vars_.at(loop.name);
    constexpr auto anywhere = Halide::PrefetchBoundStrategy::NonFaulting;
    if (const Halide::Parameter image = image_behind(source.func); image.defined()) {
      last.prefetch(image, var, var, directive.numbers[0], anywhere);
    } else {
      last.prefetch(source.func, var, var, directive.numbers[0], anywhere);
    }
  }

 private:
  struct Part {
    bool has_steps = false;
    /// Whether a short last iteration may move back and compute some elements again.
    bool may_shift = false;
    /// Whether it may run past the end, since the definition has a whole tile to itself.
    bool may_round_up = false;
    /// How many outer loops run once, since the definition is computed inside them.
    size_t single_loops = 0;
  };

  VarOrRVar new_var(const std::string& hint, bool is_step) {
    const std::string name = funcs_.names.fresh(hint);
    return is_step ? VarOrRVar(Halide::RVar(name)) : VarOrRVar(Halide::Var(name));
  }

  void derive(const LoopRelation& relation) {
    const VarOrRVar first = vars_.at(relation.from[0]);
    Expr whole = ir::integer(1);
    for (const std::string& loop : relation.from) whole = whole * extents_.at(loop);
    const bool is_renaming = relation.from.size() == 1 && !relation.is_split();
    for (const std::string& loop : relation.to)
      vars_.emplace(loop, is_renaming ? first : new_var(loop, first.is_rvar));
    if (!relation.is_split()) {
      extents_[relation.to[0]] = whole;
      return;
    }
    const Expr inner =
        relation.parts == 0 ? ir::integer(relation.factor) : max((whole - 1) / relation.parts + 1, 1);
    extents_[relation.to[0]] = (whole - 1) / inner + 1;
    extents_[relation.to[1]] = inner;
  }

  // Operands in panels are read by a quotient and a remainder, which simplify only in tiles that start where
  // the panels do.
  [[nodiscard]] bool is_divided(const std::string& loop) const {
    const auto axis = std::ranges::find_if(stage_.stage.axes, [&](const Axis& each) {
      return contains(stage_.positions_of(each.name()), stage_.positions_of(loop)[0]);
    });
    return std::ranges::any_of(stage_.stage.values, [&](const Expr& value) {
      return ir::contains(value, [&](const Expr& node) {
        return node->is_index && (node->op == Op::divide || node->op == Op::modulo) && ir::uses(node, *axis);
      });
    });
  }

  [[nodiscard]] bool could_shift(const LoopRelation& split) const {
    return split.factor > 1 && !split.guards_tail && !vars_.at(split.from[0]).is_rvar &&
           !is_divided(split.from[0]);
  }

  // Whether a last tile that runs past the end still reads inside its operands, as it does in padded panels.
  [[nodiscard]] bool could_round_up(const LoopRelation& split) const {
    const auto axis = std::ranges::find(stage_.stage.axes, split.from[0], &Axis::name);
    if (axis == stage_.stage.axes.end() || split.factor == 0 || tile_extent(axis->name()) != split.factor ||
        could_shift(split))
      return false;
    const Axis tile("tile", Dim(extents_.at(split.to[0]))), lane("lane", split.factor);
    const Facts facts = Facts().with_axes(all_axes(stage_.stage)).with_axes({tile, lane});
    const auto strays = [&](const Expr& node) {
      if (node->op == Op::checked_index) return true;
      for (size_t i = 0; node->op == Op::load && i < node->args.size(); ++i) {
        const Expr index = ir::substitute(node->args[i], {{*axis, tile * split.factor + lane}});
        if (ir::uses(index, lane) && !facts.proves_in_range(index, node->tensor.dim(i))) return true;
      }
      return false;
    };
    const auto terms = stage_.stage.values | std::views::take(stage_.stage.reducer->start().size());
    return std::ranges::none_of(terms, [&](const Expr& term) { return ir::contains(term, strays); });
  }

  [[nodiscard]] TailStrategy tail_of(const LoopRelation& split, const Part& part) const {
    if (part.may_shift && could_shift(split) &&
        extents_.at(split.from[0]).as_integer().value_or(split.factor) >= split.factor)
      return TailStrategy::ShiftInwards;
    return part.may_round_up && could_round_up(split) ? TailStrategy::RoundUp : TailStrategy::GuardWithIf;
  }

  void replay(Halide::Stage& nest, const LoopRelation& relation, const Part& part) {
    const VarOrRVar& first = vars_.at(relation.from[0]);
    if (relation.is_split()) {
      nest.split(first, vars_.at(relation.to[0]), vars_.at(relation.to[1]),
                 sizes_.value(extents_.at(relation.to[1])), tail_of(relation, part));
      return;
    }
    VarOrRVar outer = first;
    for (size_t i = 1; i < relation.from.size(); ++i) {
      const VarOrRVar fused =
          i + 1 == relation.from.size() ? vars_.at(relation.to[0]) : new_var(relation.to[0], first.is_rvar);
      nest.fuse(vars_.at(relation.from[i]), outer, fused);
      outer = fused;
    }
  }

  void arrange(Halide::Stage nest, const Part& part) {
    for (const LoopRelation& relation : stage_.relations) {
      if (part.has_steps || !vars_.at(relation.from[0]).is_rvar) replay(nest, relation, part);
    }
    std::vector<VarOrRVar> innermost_first;
    for (const Loop& loop : stage_.loops | std::views::reverse) {
      if (part.has_steps || !loop.is_reduction) innermost_first.push_back(vars_.at(loop.name));
    }
    try {
      nest.reorder(innermost_first);
    } catch (const Halide::CompileError&) {
      const auto last = std::ranges::find_if(
          stage_.directives | std::views::reverse,
          [](const Directive& each) { return each.name == "reorder" || each.name == "tile"; });
      refuse(
          last.base() == stage_.directives.begin() ? stage_.directives.back() : *last,
          "Halide cannot put the parts of reduction loops in that order; keep those of each axis together");
    }
    for (const Loop& loop : stage_.loops | std::views::drop(part.single_loops)) {
      if (loop.is_reduction && !part.has_steps) continue;
      const VarOrRVar& var = vars_.at(loop.name);
      // Halide cuts a guarded vector into native ones, and aborts if the last has one lane.
      const bool is_odd = extents_.at(loop.name).as_integer().value_or(0) % 2 == 1;
      if (loop.kind == LoopKind::vectorized && !is_odd) nest.vectorize(var);
      if (loop.kind == LoopKind::unrolled || (loop.kind == LoopKind::vectorized && is_odd)) nest.unroll(var);
      if (loop.kind == LoopKind::parallel) nest.parallel(var);
    }
  }

  // The extent of `loop` within one iteration of the loops outside the reduction, if that is a constant.
  [[nodiscard]] std::optional<int64_t> tile_extent(const std::string& loop) const {
    const auto relation = std::ranges::find_if(
        stage_.relations, [&](const LoopRelation& each) { return contains(each.from, loop); });
    if (relation == stage_.relations.end())
      return stage_.loop_position(loop, {}) < first_step_ ? 1 : extents_.at(loop).as_integer();
    if (relation->factor == 0 || tile_extent(relation->to[0]) != 1) return std::nullopt;
    const std::vector<size_t> inner = stage_.positions_of(relation->to[1]);
    return std::ranges::min(inner) >= first_step_ ? relation->factor : tile_extent(relation->to[1]);
  }

  void place_totals() {
    Halide::Func totals = funcs_.totals;
    const VarOrRVar around =
        first_step_ == 0 ? VarOrRVar(Halide::Var::outermost()) : vars_.at(stage_.loops[first_step_ - 1].name);
    totals.compute_at(Halide::LoopLevel(funcs_.func, around));
    const bool may_round_up = stage_.compute_site.is_root();
    arrange(totals, {.may_round_up = may_round_up, .single_loops = first_step_});
    arrange(totals.update(), {.has_steps = true, .may_round_up = may_round_up, .single_loops = first_step_});
    // With constant strides, LLVM can keep the tile in registers.
    for (const Axis& axis : stage_.stage.axes) {
      if (const std::optional<int64_t> extent = tile_extent(axis.name()); extent > 1)
        totals.bound_storage(vars_.at(axis.name()).var, static_cast<int>(*extent));
    }
  }

  const ScheduledStage& stage_;
  StageFuncs& funcs_;
  Translator sizes_;
  std::map<std::string, VarOrRVar> vars_;
  std::map<std::string, Expr> extents_;  ///< Of the whole stage.
  size_t first_step_;
};

void require_plain_loops(const ScheduledStage& stage) {
  bool is_inside_step = false;
  for (const Loop& loop : stage.loops) {
    if (loop.is_reduction && loop.kind == LoopKind::vectorized) {
      refuse(loop.kind_directive,
             "Halide has no counterpart for a vectorized reduction loop; rfactor '{}' first", loop.name);
    }
    for (const Directive& each : stage.directives) {
      if (is_inside_step && each.name == "accumulate" && each.names[0] == loop.name)
        refuse(each, "Halide has no counterpart for totals inside another reduction loop; use rfactor");
    }
    is_inside_step |= loop.is_reduction;
  }
}

void lay_out(const ScheduledStage& stage, const StageFuncs& funcs, Translator sizes) {
  Halide::Func func = funcs.func;
  const std::vector<Axis>& axes = stage.stage.axes;
  const auto var_of = [&](size_t axis) { return funcs.axes.at(axes[axis].name()).var; };
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const bool is_whole = stage.compute_site.is_root() || stage.whole_axes.contains(axis);
    if (is_whole && axes[axis].extent().as_integer() != 0)
      func.bound(var_of(axis), 0, sizes.value(axes[axis].extent()));
  }
  if (!std::ranges::is_sorted(stage.storage_order)) {
    std::vector<Halide::Var> innermost_first;
    for (const size_t axis : stage.storage_order | std::views::reverse)
      innermost_first.push_back(var_of(axis));
    func.reorder_storage(innermost_first);
  }
  for (const auto& [axis, multiple] : stage.storage_multiples) func.align_storage(var_of(axis), multiple);
  if (stage.in_registers) func.store_in(Halide::MemoryType::Stack);
}

}  // namespace

void require_counterparts(const Operator& op, const Schedule& schedule) {
  for (const Directive& directive : schedule.directives()) {
    const auto stage = std::ranges::find(op.stages(), directive.stage, &Stage::name);
    const bool is_on_script = stage != op.stages().end() && (*stage)->kind == StageKind::script;
    const bool has_none = directive.name == "variant" || directive.name == "otherwise" ||
                          (!is_on_script && (directive.name == "tensorize" || directive.name == "unswitch"));
    if (has_none) refuse(directive, "Halide has no counterpart for this directive");
  }
}

void apply_directives(const ScheduledStages& stages, OperatorFuncs& funcs) {
  std::map<std::string, Nest> nests;
  for (const ScheduledStage& stage : stages.all) {
    StageFuncs& own = funcs.stages.at(stage.name());
    if (own.is_extern) continue;
    require_plain_loops(stage);
    nests.try_emplace(stage.name(), stage, own, funcs.scope).first->second.schedule();
    lay_out(stage, own, Translator(funcs.scope));
  }
  for (const ScheduledStage& stage : stages.all) {
    const auto level = [&](const Site& site) {
      if (site.is_root()) return Halide::LoopLevel::root();
      if (stage.is_output) refuse(site.directive, "Halide computes each output in loops of its own");
      for (const std::string& name : {stage.name(), site.consumer}) {
        if (!nests.contains(name))
          refuse(site.directive, "'{}' is an extern stage, whose loops Halide does not see", name);
      }
      return nests.at(site.consumer).level(site.loop);
    };
    Halide::Func func = funcs.stages.at(stage.name()).func;
    func.compute_at(level(stage.compute_site));
    if (stage.store_site) func.store_at(level(*stage.store_site));
    for (const Loop& loop : stage.loops) {
      for (const Directive& directive :
           nests.contains(stage.name()) ? loop.prefetches : std::vector<Directive>())
        nests.at(stage.name()).prefetch(loop, directive, stages, funcs.scope);
    }
  }
}

}  // namespace weft::bridge
