// Puts the steps that walk through memory innermost, and unrolls those that are few.

#include "planner/reductions/step_loops.h"

#include <algorithm>
#include <cmath>

#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"

namespace weft::planner {
namespace {

constexpr int64_t few_steps = 24;
// The instructions that a loop's body can have before the decoder, and the compile time, suffer.
constexpr double longest_body = 400;

double step_instructions(const Tiling& tiling) {
  const StepCost& cost = tiling.limits.cost;
  return cost.arithmetic.of(tiling.tile.rows, tiling.tile.vectors) +
         cost.loads.of(tiling.tile.rows, tiling.tile.vectors) + 1;
}

// Whether neighbouring rows read the same elements at neighbouring steps.
bool slides_with_rows(StageView& view, const Tiling& tiling, const ViewLoop& step) {
  return !tiling.rows.empty() && tiling.tile.rows > 1 &&
         std::ranges::any_of(view.loads, [&](const Expr& load) {
           return std::ranges::any_of(load->args, [&](const Expr& index) {
             const LoopSet loops = view.space.loops_used(index);
             return loops[step.position] && loops[tiling.rows.back().position];
           });
         });
}

// Several vectors at once hide the latency of each step.
int dot_product_vectors(const Draft& draft, const StageView& view, const Tiling& tiling) {
  const int totals = tiling.tile.rows * tiling.tile.vectors * tiling.limits.cost.totals;
  const int most = total_cost(view.terms) >= costly ? 2 : 4;
  int vectors = 1;
  while (vectors < most && totals * vectors * 2 <= std::min(draft.target.vector_registers() / 2, 8) &&
         tiling.lanes.extent() >= int64_t{8} * vectors * view.lanes) {
    vectors *= 2;
  }
  return totals >= 4 ? 1 : vectors;
}

// Whether a step moves a window by one lane, as in a filter, so that each step loads all its vectors anew.
bool slides_along_lanes(StageView& view, const Tiling& tiling, const std::string& loop) {
  const auto step = std::ranges::find(view.steps, loop, &ViewLoop::name);
  return step != view.steps.end() && (step->is_constant || step->is_open) && tiling.tile.rows == 1 &&
         tiling.tile.vectors > 1 && view.stage.stage.reducer->order() == Order::any &&
         std::ranges::any_of(view.loads, [&](const Expr& load) {
           return std::abs(view.space.step(load, step->position)) == 1 &&
                  view.space.step(load, tiling.columns.back().position) == 1;
         });
}

}  // namespace

StepLoops arrange_steps(Draft& draft, StageView& view, const Tiling& tiling,
                        const std::vector<Expr>& packed_loads) {
  const std::string& name = view.name;
  std::vector<Expr> loads = view.loads;
  std::erase_if(loads, [&](const Expr& load) { return contains(packed_loads, load.node(), &Expr::node); });
  const LoopSet alternating = alternating_loops(view);
  Run steps = view.steps;
  std::erase_if(steps, [&](const ViewLoop& loop) { return tiling.lanes.loops().test(loop.position); });

  const auto is_short_phase = [](const ViewLoop& loop) { return loop.is_phase && loop.extent <= 8; };
  Run sliding = steps;
  std::erase_if(sliding, [&](const ViewLoop& loop) { return !slides_with_rows(view, tiling, loop); });
  const bool has_few_others = steps.extent() <= few_steps * sliding.extent();
  const bool may_reorder = view.stage.stage.reducer->order() == Order::any;
  if (may_reorder) {
    const auto rank = [&](const ViewLoop& loop) {
      double widest = 0;
      for (const Expr& load : loads)
        widest = std::max(widest, std::abs(view.space.step(load, loop.position)));
      // Unrolled along a row, neighbouring results would share loads, which LLVM keeps in registers that it
      // then spills.
      const bool goes_outside = sliding.loops()[loop.position] && (has_few_others || alternating.any());
      return std::tuple(!alternating[loop.position], !goes_outside, is_short_phase(loop), -widest);
    };
    std::ranges::stable_sort(steps, {}, rank);
    // A short loop that cannot be unrolled would spend its time starting and ending.
    if (!steps.empty() && sliding.loops()[steps.back().position] && steps.back().extent <= 8) {
      const auto longest = std::ranges::max_element(steps, {}, &ViewLoop::extent);
      if (longest->extent > 8 && !alternating[longest->position])
        std::rotate(longest, longest + 1, steps.end());
    }
  }
  const auto phases = std::find_if_not(steps.rbegin(), steps.rend(), [&](const ViewLoop& loop) {
                        return is_short_phase(loop) && !alternating[loop.position];
                      }).base();
  const auto lanes_at = static_cast<size_t>(phases - steps.begin());
  Run ordered = steps;
  ordered.insert(ordered.begin() + static_cast<std::ptrdiff_t>(lanes_at), tiling.lanes.begin(),
                 tiling.lanes.end());
  Names order = view.single_steps;
  std::ranges::copy(ordered.names(), std::back_inserter(order));
  if (may_reorder) draft.order(name, order);

  StepLoops result{.loops = {steps.begin(), steps.end()}};
  if (!tiling.lanes.empty()) {
    const std::string along = draft.fuse(name, tiling.lanes.names(), "run");
    const int width =
        view.lanes * draft.choose(name, "vectors", {1, 2, 4}, dot_product_vectors(draft, view, tiling));
    draft.add(Schedule().vectorize(name, along, width));
    result.loops.insert(result.loops.begin() + static_cast<std::ptrdiff_t>(lanes_at),
                        {along + ".outer", parts(tiling.lanes.extent(), width)});
    result.unrolled = steps.size() - lanes_at;
    result.inside = {along + ".inner"};
    return result;
  }

  // Short loops are unrolled whole, from the inside out.
  double instructions = step_instructions(tiling);
  int64_t copies = 1;
  for (auto loop = steps.rbegin(); loop != steps.rend() && tiling.intrinsic == nullptr; ++loop) {
    copies *= loop->extent;
    instructions *= static_cast<double>(loop->extent);
    const bool is_long_run = loop->extent > 8 && loop != steps.rbegin();
    if (!loop->is_constant || alternating[loop->position] || sliding.loops()[loop->position] ||
        copies > few_steps + 1 || is_long_run || instructions > longest_body ||
        (!has_few_others && loop->extent > 8)) {
      break;
    }
    ++result.unrolled;
  }
  if (result.unrolled == 0 && !steps.empty() && alternating.none() &&
      guarded_terms(view.stage.stage).tests.empty() && !loads.empty() && !has_few_others) {
    // The pixels under one row of a window lie side by side, which makes one long loop.
    const Run run = view.run_ending_at(steps, steps.size() - 1, loads, max_elements);
    // A copy has an element for each iteration of a loop that moves it at all.
    const auto would_grow = [&](const Expr& load) {
      const LoopSet used = view.space.loops_used(load) & run.loops();
      return used.any() && used != run.loops();
    };
    if (run.size() > 1 && std::ranges::none_of(packed_loads, would_grow) &&
        (may_reorder || view.single_steps.empty())) {
      result.loops.resize(steps.size() - run.size());
      result.loops.push_back({draft.fuse(name, run.names(), "run"), run.extent()});
    }
  }
  if (tiling.intrinsic != nullptr) {
    NamedLoop& last = result.loops.back();
    const int count = tiling.intrinsic->steps();
    draft.add(Schedule().split(name, last.name, count));
    result.inside = {last.name + ".inner"};
    if (last.extent >= count) draft.add(Schedule().tensorize(name, last.name + ".inner", *tiling.intrinsic));
    last = {last.name + ".outer", parts(last.extent, count)};
  }
  result.may_be_blocked = alternating.none() && result.loops.size() > result.unrolled &&
                          (may_reorder || view.single_steps.empty());
  return result;
}

void unroll_steps(Draft& draft, StageView& view, const Tiling& tiling, const StepLoops& steps) {
  const size_t serial = steps.loops.size() - steps.unrolled;
  for (size_t i = serial; i < steps.loops.size(); ++i)
    draft.add(Schedule().unroll(view.name, steps.loops[i].name));
  constexpr int64_t least_iterations = 8;
  if (serial == 0 || steps.unrolled > 0 || steps.loops.back().extent < least_iterations ||
      !tiling.lanes.empty())
    return;
  constexpr double short_step = 32;
  // Unrolled, a step with values of its own has LLVM work ahead, and spill.
  const int usual = tiling.intrinsic == nullptr &&
                            tiling.limits.cost.arithmetic.per_result <= tiling.limits.cost.totals &&
                            step_instructions(tiling) <= short_step * draft.target.vector_registers() / 16
                        ? 4
                        : 1;
  const auto& [loop, extent] = steps.loops.back();
  const int together = draft.target.vector_registers() / 8;
  if (usual > 1 && extent >= int64_t{2} * together * view.lanes && slides_along_lanes(view, tiling, loop) &&
      draft.choose(view.name, "share_windows", true)) {
    // Steps that are a whole vector apart load the same vectors.
    draft.add(Schedule()
                  .split(view.name, loop, together * view.lanes)
                  .split(view.name, loop + ".inner", view.lanes)
                  .reorder(view.name, {loop + ".inner.inner", loop + ".inner.outer"})
                  .unroll(view.name, loop + ".inner.outer"));
    return;
  }
  if (const int factor =
          draft.choose(view.name, "unroll", {1, 2, 4, 8}, std::min(usual, tiling.tile.usual_unroll()));
      factor > 1)
    draft.add(Schedule().unroll(view.name, loop, factor));
}

}  // namespace weft::planner
