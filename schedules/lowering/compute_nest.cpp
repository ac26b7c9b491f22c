// Builds the loops of a compute stage, from the outside in, and finishes them from the inside out: once a
// loop's body stands, what it reads gives the region of each stage placed there.

#include "lowering/compute_nest.h"

#include <algorithm>
#include <map>
#include <utility>

#include "directives/table.h"
#include "lowering/loop_body.h"
#include "lowering/loop_builder.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

/// What has been built of a stage so far.
struct Built {
  int64_t bodies = 0;
  /// At each place where it is computed, for the buffer that is yet to be allocated.
  std::vector<Region> needed;
};
using History = std::map<const ScheduledStage*, Built>;

class NestBuilder {
 public:
  NestBuilder(const ScheduledStages& stages, const ScheduledStage& stage, Region region, History& history)
      : stages_(stages), stage_(stage), region_(std::move(region)), history_(history) {}

  Stmt build(const Surroundings& around) {
    std::vector<NestAxis> axes = axes_of(stage_.stage);
    for (size_t i = 0; i < region_.size(); ++i) {
      axes[i].begin = region_[i].begin;
      axes[i].extent = region_[i].extent;
    }
    return from_loop(0, {around, LoopValues(stage_, axes)},
                     stage_.stage.reducer ? Phase::shared : Phase::compute);
  }

 private:
  /// A reduction's loops are shared down to its first reduction loop. From there one nest starts it and one
  /// reduces.
  enum class Phase : uint8_t { shared, start, compute };

  Stmt from_loop(size_t depth, const NestPoint& at, Phase phase) {
    const bool is_innermost = depth == stage_.loops.size();
    if (phase == Phase::shared && (is_innermost || stage_.loops[depth].is_reduction))
      return ir::sequence({from_loop(depth, at, Phase::start), from_loop(depth, at, Phase::compute)});
    if (is_innermost) return stores(at, phase);
    const Loop& loop = stage_.loops[depth];
    if (phase == Phase::start && loop.is_reduction) return from_loop(depth + 1, at, phase);
    return build_loop(loop, at, [&](const NestPoint& inside) { return body_of(depth, inside, phase); });
  }

  Stmt body_of(size_t depth, NestPoint at, Phase phase) {
    const Stmt body = from_loop(depth + 1, at, phase);
    if (phase == Phase::start) return body;
    const Loop& loop = stage_.loops[depth];
    const auto is_placed_here = [&](const Tensor& tensor) {
      return std::ranges::any_of(stages_.all, [&](const ScheduledStage& each) {
        return each.makes(tensor) && each.compute_site.is({stage_.name(), loop.name});
      });
    };
    const Expr test = loop.is_unswitched ? invariant_test(body, at.around.facts, is_placed_here) : Expr();
    if (!test.defined()) return with_producers(depth, body, at);
    // The iteration before may have taken the other branch, so a sliding window cannot reuse its results.
    at.follows_like_iteration = false;
    const Stmt then = with_producers(depth, with_test_as(body, test, true), at);
    return stmt::If{test, then, with_producers(depth, with_test_as(body, test, false), at)};
  }

  // `body` after the stages that are placed at loop `depth`, with that loop's partition and prefetches.
  Stmt with_producers(size_t depth, Stmt body, const NestPoint& at) {
    const Loop& loop = stage_.loops[depth];
    const Site here{stage_.name(), loop.name};
    const Facts& facts = at.around.facts;
    for (auto producer = stages_.all.rbegin(); producer != stages_.all.rend(); ++producer) {
      const bool is_stored_here = producer->storage_site().is(here);
      if (!is_stored_here && !producer->compute_site.is(here)) continue;
      const AccessKind access = producer->compute_site.is(here) ? AccessKind::read : AccessKind::write;
      const std::optional<Region> region = accessed_region(body, facts, access, *producer);
      if (!region) continue;
      std::vector<Region>& needed = history_[&*producer].needed;
      if (access == AccessKind::read) {
        needed.push_back(*region);
        const bool slides = !is_stored_here && at.follows_like_iteration;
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

  // rfactor leaves a test for a split's tail. Partitioning the innermost reduction loop takes that test out
  // of all the other iterations.
  [[nodiscard]] bool separates_skipped_steps(size_t depth) const {
    const auto inner = stage_.loops.begin() + static_cast<std::ptrdiff_t>(depth);
    return stage_.step_condition.defined() && inner->is_reduction &&
           std::count_if(inner, stage_.loops.end(), std::mem_fn(&Loop::is_reduction)) == 1;
  }

  // A buffer that outlives the loop still holds what the iteration before computed. That helps where the
  // region moves forward along just one axis.
  static Region not_yet_computed(Region region, const NestPoint& at) {
    const auto moves = [&](const Span& span) {
      return ir::uses(span.begin, at.counter) || ir::uses(span.extent, at.counter);
    };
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

  [[nodiscard]] Stmt stores(const NestPoint& at, Phase phase) const {
    const Stage& stage = stage_.stage;
    if (++history_[&stage_].bodies > max_body_copies) {
      fail_at(stage.where,
              "the short last iterations of splits make more than {} copies of '{}'; use factors that "
              "divide their extents, or guard_tail",
              max_body_copies, stage_.name());
    }
    const Facts& facts = at.around.facts;
    ir::Substitution axes = at.values.axis_values();
    std::vector<Expr> indices;
    for (const Axis& axis : stage.axes) indices.push_back(axes[axis] = facts.simplify(axes[axis]));
    std::vector<Expr> values = phase == Phase::start ? stage.reducer->start() : stage.values;
    if (phase == Phase::compute && stage.reducer) {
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

Stmt compute_nest(const ScheduledStages& stages, const ScheduledStage& stage) {
  History history;
  return NestBuilder(stages, stage, whole_region(stage.results[0]), history).build({});
}

}  // namespace weft
