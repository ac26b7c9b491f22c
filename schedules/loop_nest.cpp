// Nests are built from the outside in and finished from the inside out: once a loop's body stands, what it
// reads gives the region of each stage placed there. Each short last round is built apart, so with constant
// sizes every extent and region is a constant, and nothing is computed twice or out of range.

#include "loop_nest.h"

#include <algorithm>
#include <map>
#include <utility>

#include "directives.h"
#include "loop_body.h"
#include "loop_values.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

/// What a nest inherits from the loops around it.
struct Surroundings {
  Facts facts;
  int64_t unrolled_copies = 1;
  bool in_rare_tail = false;  ///< In the last round of a split whose extent is not constant.
};

/// What has been built of a stage so far.
struct Built {
  int64_t bodies = 0;
  std::vector<Region>
      needed;  ///< At each place where it is computed, for the buffer that is yet to be allocated.
};
using History = std::map<const ScheduledStage*, Built>;

class NestBuilder {
 public:
  NestBuilder(const ScheduledStages& stages, const ScheduledStage& stage, Region region, History& history)
      : stages_(stages), stage_(stage), region_(std::move(region)), history_(history) {}

  Stmt build(const Surroundings& around) {
    std::vector<Expr> extents;
    for (const Span& span : region_) extents.push_back(span.extent);
    return from_loop(
        0, {around, LoopValues(stage_, extents), stage_.stage.reducer ? Phase::shared : Phase::compute});
  }

 private:
  /// A reduction's loops are shared down to its first reduction loop. From there one nest starts it and one
  /// folds.
  enum class Phase : uint8_t { shared, start, compute };

  struct Position {
    Surroundings around;
    LoopValues values;
    Phase phase;
    Expr counter;                     ///< Of the innermost loop.
    bool follows_like_round = false;  ///< The round before, if any, ran this same code.

    [[nodiscard]] Position in_phase(Phase next) const { return {around, values, next}; }
    [[nodiscard]] Position assuming(const Expr& condition) const {
      Position result = *this;
      result.around.facts = around.facts.assuming(condition);
      return result;
    }
  };

  Stmt from_loop(size_t depth, const Position& at) {
    const bool is_innermost = depth == stage_.loops.size();
    if (at.phase == Phase::shared && (is_innermost || stage_.loops[depth].is_reduction)) {
      return ir::sequence(
          {from_loop(depth, at.in_phase(Phase::start)), from_loop(depth, at.in_phase(Phase::compute))});
    }
    if (is_innermost) return stores(at);
    const Loop& loop = stage_.loops[depth];
    if (at.phase == Phase::start && loop.is_reduction) return from_loop(depth + 1, at);

    const Expr extent = at.around.facts.simplify(at.values.extent(loop.name));
    if (loop.kind == LoopKind::serial || loop.kind == LoopKind::parallel || extent.as_integer()) {
      return loop_over(depth, extent, loop.kind, at);
    }
    if (at.around.in_rare_tail) return loop_over(depth, extent, LoopKind::serial, at);
    const std::optional<int64_t> most = at.around.facts.at_most(extent, max_vector_lanes);
    if (!most) {
      refuse(loop.kind_directive, "the extent of '{}' is {}, which is not a constant; split the loop first",
             loop.name, to_string(extent));
    }
    const Expr is_full = extent >= *most;
    return stmt::If{is_full, loop_over(depth, ir::integer(*most), loop.kind, at.assuming(is_full)),
                    loop_over(depth, extent, LoopKind::serial, at.assuming(!is_full))};
  }

  Stmt loop_over(size_t depth, const Expr& extent, LoopKind kind, Position at) {
    const Loop& loop = stage_.loops[depth];
    if (at.around.facts.range(extent).high <= 0) return {};
    check_size(loop, kind, extent, at.around);
    const bool runs_once = extent.as_integer() == 1;
    at.counter = runs_once ? ir::integer(0) : ir::index_variable(loop.name);
    at.follows_like_round = !runs_once;
    if (!runs_once) at.around.facts = at.around.facts.with_loop(at.counter, ir::integer(0), extent);
    at.values.set(loop.name, at.counter);
    const Stmt body = through_tails(depth, at);
    return runs_once || !body.defined() ? body
                                        : Stmt(stmt::For{at.counter, ir::integer(0), extent, kind, body});
  }

  static void check_size(const Loop& loop, LoopKind kind, const Expr& extent, Surroundings& around) {
    if (kind == LoopKind::vectorized && extent->integer > max_vector_lanes) {
      refuse(loop.kind_directive,
             "'{}' has {} rounds, and a vector has at most {} lanes; split the loop first", loop.name,
             extent->integer, max_vector_lanes);
    }
    if (kind != LoopKind::unrolled) return;
    around.unrolled_copies *= extent->integer;
    if (around.unrolled_copies > max_body_copies) {
      refuse(loop.kind_directive,
             "that makes {} copies of the body, and the limit is {}; split the loop first",
             around.unrolled_copies, max_body_copies);
    }
  }

  // The body of loop `depth`, under the tests that its counter has made possible.
  Stmt through_tails(size_t depth, Position at) {
    const std::optional<LoopValues::Step> step = at.values.next_step();
    if (!step) return body_of(depth, at);
    const Expr condition = at.around.facts.simplify(step->condition);
    const std::optional<int64_t> known = condition.as_integer();

    Stmt full;
    if (known != 0) {
      Position inside = at.assuming(condition);
      if (step->split != nullptr) inside.values = at.values.in_full_round(*step->split);
      inside.follows_like_round &= known || ir::same(condition->args[0], at.counter);
      inside.follows_like_round &= known || !ir::uses(condition->args.back(), at.counter);
      full = through_tails(depth, inside);
    }
    Stmt last;
    if (known != 1 && step->split != nullptr) {
      Position inside = at.assuming(!condition);
      inside.values = at.values.in_last_round(*step->split);
      inside.around.in_rare_tail |=
          !at.around.facts.simplify(inside.values.extent(step->split->to[1])).as_integer();
      inside.follows_like_round = false;
      last = through_tails(depth, inside);
    }
    if (known) return *known != 0 ? full : last;
    return stmt::If{condition, full, last};
  }

  Stmt body_of(size_t depth, Position at) {
    const Stmt body = from_loop(depth + 1, at);
    if (at.phase == Phase::start) return body;
    const Loop& loop = stage_.loops[depth];
    const auto is_placed_here = [&](const Tensor& tensor) {
      return std::ranges::any_of(stages_.all, [&](const ScheduledStage& each) {
        return each.makes(tensor) && each.compute_site.is({stage_.name(), loop.name});
      });
    };
    const Expr test = loop.is_unswitched ? invariant_test(body, at.around.facts, is_placed_here) : Expr();
    if (!test.defined()) return with_producers(depth, body, at);
    // The round before may have taken the other branch, and so left nothing to slide on from.
    at.follows_like_round = false;
    const Stmt then = with_producers(depth, with_test_as(body, test, true), at);
    return stmt::If{test, then, with_producers(depth, with_test_as(body, test, false), at)};
  }

  // `body` after the stages that are placed at loop `depth`, with that loop's partition and prefetches.
  Stmt with_producers(size_t depth, Stmt body, const Position& at) {
    const Loop& loop = stage_.loops[depth];
    const Site here{stage_.name(), loop.name};
    const Facts& facts = at.around.facts;
    for (auto producer = stages_.all.rbegin(); producer != stages_.all.rend(); ++producer) {
      const bool is_stored_here = producer->storage_site().is(here);
      if (!is_stored_here && !producer->compute_site.is(here)) continue;
      const Access access = producer->compute_site.is(here) ? Access::read : Access::write;
      const std::optional<Region> region = accessed_region(body, facts, access, *producer);
      if (!region) continue;
      std::vector<Region>& needed = history_[&*producer].needed;
      if (access == Access::read) {
        needed.push_back(*region);
        const bool slides = !is_stored_here && at.follows_like_round;
        body = ir::sequence(
            {NestBuilder(stages_, *producer, slides ? not_yet_computed(*region, at) : *region, history_)
                 .build(at.around),
             body});
      }
      if (is_stored_here)
        body = allocate(*producer, folded(*producer, *region, std::exchange(needed, {})), body, {});
    }
    if (loop.is_partitioned || separates_skipped_steps(depth)) body = partition_body(body, facts);
    for (const Directive& prefetch : loop.prefetches) {
      body = with_prefetch(body, facts, at.counter, prefetch);
    }
    return body;
  }

  // The test that rfactor leaves for a tail is taken out of all other rounds.
  [[nodiscard]] bool separates_skipped_steps(size_t depth) const {
    const auto inner = stage_.loops.begin() + static_cast<std::ptrdiff_t>(depth);
    return stage_.step_condition.defined() && inner->is_reduction &&
           std::count_if(inner, stage_.loops.end(), std::mem_fn(&Loop::is_reduction)) == 1;
  }

  // A buffer that outlives the loop still holds what the round before computed. That helps where the region
  // moves forward along just one axis.
  static Region not_yet_computed(Region region, const Position& at) {
    const auto moves = [&](const Span& span) { return ir::uses(span.begin + span.extent * 2, at.counter); };
    if (std::ranges::count_if(region, moves) != 1) return region;
    Span& span = *std::ranges::find_if(region, moves);
    const Facts& facts = at.around.facts;
    const auto before = [&](const Expr& value) {
      return ir::substitute(value, {{at.counter, at.counter - 1}});
    };
    const std::function<bool(const Expr&)> never_falls = [&](const Expr& value) {
      const bool is_clamped = value->op == Op::min || value->op == Op::max;
      return facts.proves(before(value) <= value) ||
             (is_clamped && std::ranges::all_of(value->args, never_falls));
    };
    if (!never_falls(span.begin)) return region;
    const Expr end = span.begin + span.extent;
    const Expr done = select(at.counter == 0, 0, clamp(before(end) - span.begin, 0, span.extent));
    span = {facts.simplify(span.begin + done), facts.simplify(span.extent - done), span.capacity};
    return region;
  }

  [[nodiscard]] Stmt stores(const Position& at) const {
    const Stage& stage = stage_.stage;
    if (++history_[&stage_].bodies > max_body_copies) {
      fail_at(stage.where,
              "the short last rounds of splits make more than {} copies of '{}'; use factors that divide "
              "their extents, or guard_tail",
              max_body_copies, stage_.name());
    }
    const Facts& facts = at.around.facts;
    ir::Substitution axes;
    std::vector<Expr> indices;
    for (const Axis& axis : stage.axes) {
      indices.push_back(axes[axis] =
                            facts.simplify(region_[indices.size()].begin + at.values.value(axis.name())));
    }
    std::vector<Expr> values = at.phase == Phase::start ? stage.reducer->start() : stage.values;
    if (at.phase == Phase::compute && stage.reducer) {
      for (const Axis& axis : stage.reduction_axes) axes[axis] = at.values.value(axis.name());
      std::vector<Expr> so_far;
      for (const Tensor& result : stage_.results)
        so_far.push_back(ir::load(result, {stage.axes.begin(), stage.axes.end()}));
      values = reduction_step(stage, so_far);
      for (size_t i = 0; i < values.size() && stage_.step_condition.defined(); ++i) {
        values[i] = select(stage_.step_condition, values[i], so_far[i]);
      }
    }
    for (Expr& value : values) value = facts.simplify(ir::substitute(value, axes));
    if (values.size() == 1) return {stmt::Store{stage_.results[0], indices, values[0]}, stage.where};

    // Every part of a tuple is worked out before any is stored, since each may read the others.
    std::vector<Expr> parts;
    std::vector<Stmt> writes;
    for (const Tensor& result : stage_.results) {
      parts.push_back(ir::variable(result.name() + ".next", result.dtype()));
      writes.emplace_back(stmt::Store{result, indices, parts.back()}, stage.where);
    }
    Stmt result = ir::sequence(writes);
    for (size_t i = values.size(); i-- > 0;) result = stmt::Let{parts[i], values[i], result};
    return result;
  }

  const ScheduledStages& stages_;
  const ScheduledStage& stage_;
  Region region_;
  History& history_;
};

}  // namespace

Stmt loop_nest(const ScheduledStages& stages, const ScheduledStage& stage) {
  History history;
  return NestBuilder(stages, stage, whole_region(stage.results[0]), history).build({});
}

}  // namespace weft
