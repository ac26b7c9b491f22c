// Builds the loops of a compute stage, from the outside in, and finishes them from the inside out: once a
// loop's body stands, what it reads gives the region of each stage placed there.

#include "lowering/compute_nest.h"

#include <algorithm>
#include <map>
#include <utility>

#include "directives/table.h"
#include "lowering/body/loop_body.h"
#include "lowering/placed_stages.h"
#include "lowering/result_loops.h"
#include "lowering/skipped_steps.h"
#include "lowering/totals.h"
#include "scripts/script_editor.h"
#include "weft/dsl/external.h"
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

// Tests that all pass wherever the finish of `stage` reads its totals.
std::vector<Expr> tests_for_use(const ScheduledStage& stage) {
  Expr finish = stage.finish();
  while (finish.defined() && finish->op == Op::cast) finish = Expr(finish->args[0]);
  if (!finish.defined() || finish->op != Op::select || !is_pure_index(finish->args[0])) return {};
  const auto uses_totals = [&](const Expr& arm) {
    return std::ranges::any_of(stage.totals, [&](const Expr& total) { return ir::uses(arm, total); });
  };
  const bool if_true = uses_totals(finish->args[1]);
  return if_true == uses_totals(finish->args[2]) ? std::vector<Expr>() : conjuncts(finish->args[0], if_true);
}

class NestBuilder {
 public:
  NestBuilder(const ScheduledStages& stages, const ScheduledStage& stage, Region region, History& history)
      : stages_(stages), stage_(stage), region_(std::move(region)), history_(history) {
    if (!stage.stage.reducer) return;
    step_ = guarded_terms(stage.stage);
    tests_ = step_.tests;
    std::ranges::copy(tests_for_use(stage), std::back_inserter(tests_));
    // A test can move outward only if what it reads is there all along.
    for (Expr& test : tests_) {
      const auto is_made_inside = [&](const Expr& node) {
        return node->op == Op::load && std::ranges::any_of(stages.all, [&](const ScheduledStage& each) {
                 return each.makes(node->tensor) && !each.compute_site.is_root();
               });
      };
      if (ir::contains(test, is_made_inside)) test = {};
    }
  }

  Stmt build(const Surroundings& around) {
    std::vector<NestAxis> axes = axes_of(stage_.stage);
    for (size_t i = 0; i < region_.size(); ++i) {
      axes[i].begin = region_[i].begin;
      axes[i].extent = region_[i].extent;
    }
    return from_loop(0, {around, LoopValues(stage_, axes)},
                     {.settled = std::vector<bool>(step_.tests.size())});
  }

  /// `body` after the stages that are placed at `loop`, with that loop's partition and prefetches.
  Stmt with_producers(const Loop& loop, Stmt body, const NestPoint& at) {
    const Site here{stage_.name(), loop.name};
    const Facts& facts = at.around.facts;
    const auto preceded_by = [&](const ScheduledStage& producer, const Region& region) {
      return ir::sequence({NestBuilder(stages_, producer, region, history_).build(at.around), body});
    };
    for (auto producer = stages_.all.rbegin(); producer != stages_.all.rend(); ++producer) {
      const bool is_stored_here = producer->storage_site().is(here);
      if (!is_stored_here && !producer->compute_site.is(here)) continue;
      if (producer->is_output) {
        body = preceded_by(*producer, shared_region(stages_, *producer, stage_, at, body));
        continue;
      }
      const AccessKind access = producer->compute_site.is(here) ? AccessKind::read : AccessKind::write;
      std::optional<Region> region = accessed_region(body, facts, access, *producer);
      if (!region) continue;
      std::vector<Region>& needed = history_[&*producer].needed;
      if (access == AccessKind::read) {
        region = with_host_spans(*region, stages_, *producer, stage_, at);
        needed.push_back(*region);
        const bool slides = !is_stored_here && at.follows_like_iteration;
        body = preceded_by(*producer, slides ? not_yet_computed(*region, at) : *region);
      }
      if (is_stored_here)
        body = allocate(*producer, folded(*producer, *region, std::exchange(needed, {})), body, {});
    }
    if (loop.is_partitioned) body = partition_body(body, facts, stage_.stage.kind == StageKind::script);
    for (const Directive& prefetch : loop.prefetches) body = with_prefetch(body, facts, at.counter, prefetch);
    return body;
  }

 private:
  /// How far a reduction has come at some point of the nest.
  struct Progress {
    bool has_started = false;
    const Accumulator* accumulator = nullptr;  ///< Null while the totals are in the stage's own buffers.
    std::vector<bool> settled;                 ///< The tests that are known to pass.
  };

  Stmt from_loop(size_t depth, const NestPoint& at, Progress progress) {
    const bool is_innermost = depth == stage_.loops.size();
    if (!stage_.stage.reducer || (!is_innermost && !stage_.loops[depth].is_reduction))
      return enter(depth, at, progress);
    if (is_innermost ? !progress.has_started && stage_.finish().defined()
                     : stage_.loops[depth].is_accumulated)
      return accumulated(depth, at, progress);
    if (std::exchange(progress.has_started, true)) return enter(depth, at, progress);
    const Stmt start = ResultLoops(stage_, depth).build(at, [&](const NestPoint& each) {
      return store(each, own_elements(each), stage_.stage.reducer->start());
    });
    return ir::sequence({start, enter(depth, at, progress)});
  }

  // The loops from `depth` on, between one nest that fills an accumulator and one that empties it.
  Stmt accumulated(size_t depth, const NestPoint& at, const Progress& outer) {
    const Reducer& reducer = *stage_.stage.reducer;
    const Accumulator accumulator(stage_, depth, at);
    const bool goes_on = outer.has_started && !accumulator.has_lanes();
    ResultLoops results(stage_, depth);
    const Stmt fill = results.build(at, [&](const NestPoint& each) {
      return accumulator.fill(each, goes_on ? totals(each, outer) : reducer.start());
    });
    const Stmt steps = enter(depth, at, {true, &accumulator, outer.settled});
    if (outer.accumulator == nullptr && !accumulator.has_lanes()) results.order_for_storing();
    const Stmt prefetch = results.prefetch(at, [&](const NestPoint& each) { return own_elements(each)[0]; });
    const auto emptied = [&](const ResultLoops& loops, const Accumulator& source) {
      return loops.build(at, [&](const NestPoint& each) {
        return source.empty(each, [&](const std::vector<Expr>& reached) {
          const std::vector<Expr> targets = totals(each, outer);
          if (outer.has_started)
            return store(each, targets, goes_on ? reached : merged(reducer, targets, reached));
          if (!stage_.finish().defined()) return store(each, targets, reached);
          ir::Substitution reduced;
          for (size_t i = 0; i < reached.size(); ++i) reduced[stage_.totals[i]] = reached[i];
          return store(each, targets, {ir::substitute(stage_.finish(), reduced)});
        });
      });
    };
    ResultLoops rolled = results;
    if (outer.has_started || accumulator.has_lanes() || !accumulator.is_in_registers() ||
        !rolled.roll_for_finishing())
      return accumulator.allocated(ir::sequence({prefetch, fill, steps, emptied(results, accumulator)}));
    const Accumulator kept = accumulator.copy_in_memory();
    const Stmt keep =
        results.build(at, [&](const NestPoint& each) { return kept.fill(each, accumulator.totals(each)); });
    return accumulator.allocated(
        ir::sequence({prefetch, fill, steps, kept.allocated(ir::sequence({keep, emptied(rolled, kept)}))}));
  }

  Stmt enter(size_t depth, NestPoint at, const Progress& progress) {
    if (depth == stage_.loops.size())
      return stage_.stage.reducer ? step(at, progress) : store(at, own_elements(at), stage_.stage.values);
    const Loop& loop = stage_.loops[depth];
    at.around.hosts_stages = std::ranges::any_of(stages_.all, [&](const ScheduledStage& each) {
      return each.compute_site.is({stage_.name(), loop.name});
    });
    if (!loop.is_reduction || loop.kind != LoopKind::serial || tests_.empty()) {
      return build_loop(loop, at, [&](const NestPoint& inside) {
        return finished_body(depth, from_loop(depth + 1, inside, progress), inside);
      });
    }
    // Iterations that take no step are skipped, and the loop ends at the last that takes one.
    Expr iterations = ir::integer(0);
    const Stmt whole = build_loop(loop, at, [&](const NestPoint& inside) {
      const auto [body, count] = skipping_body(depth, at.around.facts, inside, progress);
      iterations = iterations.defined() && count.defined() ? max(iterations, count) : Expr();
      return finished_body(depth, body, inside);
    });
    if (whole.as<stmt::For>() == nullptr || !iterations.defined() ||
        !ir::same(whole.as<stmt::For>()->counter, last_counter_))
      return whole;
    stmt::For shortened = *whole.as<stmt::For>();
    shortened.extent = at.around.facts.simplify(min(shortened.extent, iterations));
    return shortened;
  }

  // The body of a serial reduction loop, and how many iterations may take a step. The innermost such loop
  // gets a second form without the tests.
  std::pair<Stmt, Expr> skipping_body(size_t depth, const Facts& before, const NestPoint& at,
                                      Progress progress) {
    const size_t first_site = sites_.size();
    const Stmt tested = from_loop(depth + 1, at, progress);
    const Facts& facts = at.around.facts;
    const StepBounds bounds = bound_steps(std::span(sites_).subspan(first_site), step_.tests.size(), tested,
                                          at.counter, before, facts);
    Stmt body = bounds.may_step.as_integer() == 1 ? tested : stmt::If{bounds.may_step, tested};
    const auto is_serial_step = [](const Loop& loop) {
      return loop.is_reduction && loop.kind == LoopKind::serial;
    };
    if (contains(bounds.settled, true) &&
        std::none_of(stage_.loops.begin() + static_cast<std::ptrdiff_t>(depth) + 1, stage_.loops.end(),
                     is_serial_step)) {
      const bool is_either_or =
          ir::same(bounds.needs_no_test, bounds.may_step) || bounds.needs_no_test.as_integer() == 1;
      progress.settled = bounds.settled;
      const size_t site_count = sites_.size();
      body = stmt::If{bounds.needs_no_test, from_loop(depth + 1, at, progress), is_either_or ? Stmt() : body};
      sites_.resize(site_count);
    }
    last_counter_ = at.counter;
    return {body, bounds.iterations};
  }

  Stmt finished_body(size_t depth, const Stmt& body, NestPoint at) {
    const Loop& loop = stage_.loops[depth];
    const auto is_placed_here = [&](const Tensor& tensor) {
      return std::ranges::any_of(stages_.all, [&](const ScheduledStage& each) {
        return each.makes(tensor) && each.compute_site.is({stage_.name(), loop.name});
      });
    };
    const Expr test = loop.is_unswitched ? invariant_test(body, at.around.facts, is_placed_here) : Expr();
    if (!test.defined()) return with_producers(loop, body, at);
    // The iteration before may have taken the other branch, so a sliding window cannot reuse its results.
    at.follows_like_iteration = false;
    const Stmt then = with_producers(loop, with_test_as(body, test, true), at);
    return stmt::If{test, then, with_producers(loop, with_test_as(body, test, false), at)};
  }

  [[nodiscard]] ir::Substitution axes_at(const NestPoint& at) const {
    ir::Substitution axes = at.values.axis_values();
    for (const Axis& axis : stage_.stage.axes) axes[axis] = at.around.facts.simplify(axes[axis]);
    return axes;
  }

  [[nodiscard]] std::vector<Expr> own_elements(const NestPoint& at) const {
    const ir::Substitution axes = axes_at(at);
    std::vector<Expr> indices;
    for (const Axis& axis : stage_.stage.axes) indices.push_back(axes.at(axis));
    std::vector<Expr> elements;
    for (const Tensor& result : stage_.results) elements.push_back(ir::load(result, indices));
    return elements;
  }

  [[nodiscard]] std::vector<Expr> totals(const NestPoint& at, const Progress& progress) const {
    return progress.accumulator == nullptr ? own_elements(at) : progress.accumulator->totals(at);
  }

  Stmt step(const NestPoint& at, const Progress& progress) {
    const ir::Substitution axes = axes_at(at);
    StepSite& site = sites_.emplace_back(StepSite{at.around.facts, tests_});
    for (Expr& test : site.tests) {
      if (test.defined()) test = at.around.facts.simplify(ir::substitute(test, axes));
    }
    Expr counts;
    for (size_t i = 0; i < step_.tests.size(); ++i) {
      if (!progress.settled[i]) counts = counts.defined() ? counts && step_.tests[i] : step_.tests[i];
    }
    const std::vector<Expr> so_far = totals(at, progress);
    std::vector<Expr> values = reduction_step(*stage_.stage.reducer, so_far, step_.terms);
    for (size_t i = 0; i < values.size() && counts.defined(); ++i)
      values[i] = ir::make(Op::select, so_far[i].dtype(), {counts, values[i], so_far[i]});
    return store(at, so_far, values);
  }

  // `values` are in terms of the stage's axes.
  Stmt store(const NestPoint& at, const std::vector<Expr>& targets, std::vector<Expr> values) {
    if (++history_[&stage_].bodies > max_body_copies) {
      fail_at(stage_.stage.where,
              "the short last iterations of splits make more than {} copies of '{}'; use factors that "
              "divide their extents, or guard_tail",
              max_body_copies, stage_.name());
    }
    const ir::Substitution axes = axes_at(at);
    for (Expr& value : values) value = at.around.facts.simplify(ir::substitute(value, axes));
    return store_together(targets, values, stage_.stage.where);
  }

  const ScheduledStages& stages_;
  const ScheduledStage& stage_;
  Region region_;
  History& history_;
  GuardedTerms step_;
  std::vector<Expr> tests_;  ///< Those of `step_`, and then those under which the totals are used at all.
  std::vector<StepSite> sites_;
  Expr last_counter_;  ///< Of the loop that `skipping_body` last finished.
};

}  // namespace

Stmt compute_nest(const ScheduledStages& stages, const ScheduledStage& stage) {
  History history;
  return NestBuilder(stages, stage, whole_region(stage.results[0]), history)
      .build({.facts = Facts().assuming(stages.has_work), .cuts_tails = true});
}

Stmt script_nest(const ScheduledStages& stages, const ScheduledStage& script) {
  if (is_external(script.stage)) return script.stage.body;
  scripts::ScriptEditor editor(stages, script);
  History history;
  NestBuilder builder(stages, script, {}, history);
  const std::function<Stmt(const Stmt&, const Facts&)> finish = [&](const Stmt& statement,
                                                                    const Facts& facts) {
    const auto* loop = statement.as<stmt::For>();
    const auto record = loop == nullptr ? editor.records().end() : editor.records().find(loop->counter);
    return ir::map_parts(statement, facts, std::identity(), [&](const Stmt& inner, const Facts& known) {
      const Stmt body = finish(inner, known);
      if (record == editor.records().end()) return body;
      // A tail has stages of its own, since a region that spans both arms would reach to the end of the axis.
      const std::function<Stmt(const Stmt&, const Facts&)> place = [&](const Stmt& part, const Facts& here) {
        const auto* branch = part.as<stmt::If>();
        if (branch != nullptr && is_pure_index(branch->condition) && !record->second.is_partitioned)
          return ir::map_parts(part, here, std::identity(), place);
        return builder.with_producers(record->second, part, {{here}, LoopValues(script, {}), loop->counter});
      };
      return place(body, known);
    });
  };
  const Stmt body = finish(editor.lowered(), Facts());
  ir::visit_exprs(body, [&](const Expr& node) {
    for (const ScheduledStage& each : stages.all) {
      if (node->op == Op::load && each.makes(node->tensor) && !each.compute_site.is_root())
        refuse(each.compute_site.directive, "'{}' also reads '{}' outside that loop", script.name(),
               each.name());
    }
  });
  return body;
}

}  // namespace weft
