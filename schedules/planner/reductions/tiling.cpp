// Lists the ways to tile a reduction, and estimates the cycles of each from the operations in a step.

#include "planner/reductions/tiling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/dsl/intrinsic_match.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/vector_access.h"

namespace weft::planner {
namespace {

// Rows a fixed distance apart share an address register. Otherwise each needs its own.
constexpr int most_even_rows = 14;
constexpr int most_uneven_rows = 7;
// Rows that are a multiple of this apart fall in one set of the L1 cache, which holds few of them.
constexpr double cache_way_bytes = 4096;
constexpr int most_aliasing_rows = 8;
// With nothing to share, a tile only hides latency.
constexpr int most_unshared = 4;
constexpr size_t most_packed = 4;
constexpr size_t most_forms = 4;
// For the tuner, a form that is estimated to be this much slower is not worth a trial.
constexpr double widest_estimate_gap = 4;
// An operand that is read across its rows again and again keeps missing the cache.
constexpr double scattered_penalty = 1.3;
// The two streams of a dot product leave less of the load ports idle.
constexpr double dot_product_penalty = 1.1;

class Tiler {
 public:
  Tiler(Draft& draft, StageView& view, const Scope& scope, const std::vector<Expr>& hoisted)
      : draft_(draft), view_(view), scope_(scope), hoisted_(hoisted), barred_(alternating_loops(view)) {
    const Reducer& reducer = *view.stage.stage.reducer;
    std::vector<Expr> so_far;
    for (const Expr& start : reducer.start()) so_far.push_back(ir::variable("so_far", start.dtype()));
    step_ = reduction_step(reducer, so_far, view.terms);
    for (size_t i = 1; i < so_far.size(); ++i)
      are_totals_coupled_ |= ir::uses(step_[i], so_far[0]) || ir::uses(step_[0], so_far[i]);
    for (const Expr& test : guarded_terms(view.stage.stage).tests) tested_ |= view.space.loops_used(test);
    unpacked_ = view.loads;
    std::erase_if(unpacked_, [&](const Expr& load) { return contains(hoisted, load.node(), &Expr::node); });
  }

  std::vector<Tiling> all() {
    const Run& results = view_.results;
    constexpr int64_t enough_vectors = 32;
    std::vector<Expr> accesses = view_.loads;
    accesses.push_back(view_.result);
    for (size_t last = results.size(); last-- > 0;) {
      if (barred_[results[last].position]) continue;
      const bool may_fuse = !tested_[results[last].position];
      const Run columns =
          view_.run_ending_at(results, last, accesses, may_fuse ? enough_vectors * view_.lanes : 0);
      add_outer_products({}, columns);
      for (const Run& rows : row_runs(columns)) add_outer_products(rows, columns);
    }
    if (view_.stage.stage.reducer->order() == Order::any) add_dot_products();
    std::ranges::stable_sort(found_, {}, &Tiling::cycles);
    return found_;
  }

 private:
  // The loops that the same operands depend on make one run of rows, if they can.
  std::vector<Run> row_runs(const Run& columns) {
    const Run& results = view_.results;
    const auto is_free = [&](const ViewLoop& loop) {
      return !columns.loops()[loop.position] && !barred_[loop.position];
    };
    const auto are_alike = [&](const ViewLoop& a, const ViewLoop& b) {
      return is_free(a) && is_free(b) && (a.is_constant || a.is_open) && (b.is_constant || b.is_open) &&
             !tested_[a.position] && !tested_[b.position] &&
             std::ranges::all_of(view_.loads, [&](const Expr& load) {
               return view_.space.loops_used(load)[a.position] == view_.space.loops_used(load)[b.position];
             });
    };
    std::vector<Run> runs;
    for (size_t last = 0; last < results.size(); ++last) {
      if (!is_free(results[last]) ||
          (last + 1 < results.size() && are_alike(results[last], results[last + 1])))
        continue;
      Run& run = runs.emplace_back(Run{results[last]});
      size_t first = last;
      while (first > 0 && are_alike(results[first - 1], run[0]) &&
             view_.runs_on(results[first - 1], run[0], view_.loads))
        run.insert(run.begin(), results[--first]);
      // A tile that may span two lines divides by their length. With few steps, a long line's tail costs
      // less.
      constexpr int64_t long_line = 48, few_steps = 64;
      const bool is_long =
          !run[0].is_constant && run[0].extent >= long_line && view_.steps.extent() <= few_steps;
      if (run.size() == 1 && !is_long && first > 0 && are_alike(results[first - 1], run[0]))
        run.insert(run.begin(), results[first - 1]);
    }
    return runs;
  }

  bool has_aliasing_rows(const Tiling& tiling) {
    return !tiling.rows.empty() && std::ranges::any_of(unpacked_, [&](const Expr& load) {
      const double bytes = view_.space.step(load, tiling.rows.back().position) * size_in_bytes(load.dtype());
      return bytes != 0 && std::fmod(bytes, cache_way_bytes) == 0;
    });
  }

  // The instructions of one step, by whether the rows and the columns each need their own.
  TileLimits limits_of(const Tiling& tiling, const ViewLoop& vector) {
    std::vector<Expr> packed = hoisted_;
    for (const PackedOperand& each : tiling.packed) packed.push_back(each.operand);
    TileLimits limits{
        .cost = {.arithmetic = {}, .loads = {}, .totals = static_cast<int>(step_.size()), .kept_vectors = 0}};
    StepCost& cost = limits.cost;
    const LoopSet rows = tiling.rows.loops();
    const LoopSet columns = tiling.columns.loops();
    bool has_math = false;
    for (const Operation& operation : view_.operations(step_, packed)) {
      if ((operation.loops & view_.steps.loops()).none() && !view_.steps.empty()) continue;
      const bool by_row = (operation.loops & rows).any() || tiling.rows.empty();
      const bool by_column = (operation.loops & columns).any();
      const Work work = view_.work_of(operation, vector);
      const auto count = [&](StepCost::Counts& counts, double amount) {
        if (by_row && by_column) counts.per_result += amount;
        if (by_row != by_column) (by_row ? counts.per_row : counts.per_vector) += amount;
      };
      count(cost.arithmetic, work.arithmetic);
      count(cost.loads, work.loads);
      if (!by_row && by_column && work.loads > 0) cost.kept_vectors = std::min(cost.kept_vectors + 1, 3);
      has_math |= cost_of(operation.expr) >= costly;
    }
    if (tiling.intrinsic != nullptr)
      cost.arithmetic = {.per_result = draft_.target.vector_registers() > 16 ? 1.0 : 2.0};
    constexpr int registers_for_math = 5;
    limits.spare_registers = (cost.arithmetic.per_result > cost.totals ? 1 : 0) +
                             (cost.loads.per_row > 1 ? 1 : 0) +
                             (cost.arithmetic.per_vector > 0 && tiling.intrinsic == nullptr ? 2 : 0) +
                             (has_math ? registers_for_math : 0);
    cost.latency *= are_totals_coupled_ ? 3 : 1;
    // A call with few rows waits for a panel that is beyond the L1 cache, and less for a narrow one.
    const double widest_panel_bytes =
        count_over(view_.steps.loops()) * most_unshared * view_.lanes * sizeof(float);
    constexpr double far_load_cycles = 0.3;
    if (tiling.rows.is_open() && !hoisted_.empty() &&
        widest_panel_bytes > static_cast<double>(draft_.target.caches.l1))
      cost.vector_load_cycles = far_load_cycles;
    const bool is_even = tiling.rows.size() < 2 || view_.runs_on(tiling.rows[0], tiling.rows[1], view_.loads);
    limits.rows = is_even ? most_even_rows : most_uneven_rows;
    if (!is_even && tiling.rows.is_constant() && tiling.columns.extent() <= int64_t{2} * view_.lanes &&
        draft_.target.vector_registers() > 16) {
      // So few columns need many rows, and a tile that divides a line never spans two.
      for (int height = most_uneven_rows + 1; height <= most_even_rows; ++height)
        limits.rows = tiling.rows.back().extent % height == 0 ? height : limits.rows;
      if (limits.rows == most_even_rows && limits.spare_registers == 0) limits.spare_registers = -2;
    }
    if (has_aliasing_rows(tiling)) limits.rows = std::min(limits.rows, most_aliasing_rows);
    if (cost.kept_vectors == 0) limits.rows = most_unshared;
    if (tiling.rows.empty()) limits.rows = 1;
    if (has_math || (cost.loads.per_row == 0 && cost.arithmetic.per_row == 0)) limits.vectors = most_unshared;
    return limits;
  }

  // What it takes to finish and store one vector of results. Transposed stores count as scattered ones, since
  // they touch as many cache lines.
  double finishing_cycles(const ViewLoop& vector) {
    const double step = view_.space.step(view_.result, vector.position);
    Work work = step == 1 ? Work{0, 2} : Work{2.0 * view_.lanes, 2.0 * view_.lanes};
    if (view_.stage.finish().defined()) {
      for (const Operation& operation : view_.operations({view_.stage.finish()}))
        work += view_.work_of(operation, vector);
    }
    return work.cycles();
  }

  // The operands that all rows share.
  std::vector<PackedOperand> column_operands(const Run& rows, const Run& columns) {
    // The last panel reads past the block, and an output that is made in blocks cannot make more.
    const bool has_output = std::ranges::any_of(scope_.neighbours, [&](const std::string& name) {
      return name != view_.name && draft_.stage(name).is_output;
    });
    const auto reads_fixed_block = [&](const Expr& node) {
      return has_output && node->op == Op::load && contains(scope_.neighbours, node->tensor.stage()->name);
    };
    std::vector<PackedOperand> operands;
    for (const Expr& load : unpacked_) {
      const LoopSet loops = view_.space.loops_used(load);
      const auto holds_it = [&](const PackedOperand& each) { return ir::uses(each.operand, load); };
      if ((loops & rows.loops()).any() || (loops & columns.loops()).none() ||
          (loops & view_.steps.loops()).none() || operands.size() == most_packed ||
          std::ranges::any_of(operands, holds_it)) {
        continue;
      }
      const Expr operand = operand_around(load, view_.terms, view_.space);
      if (operand.defined() && !ir::contains(operand, reads_fixed_block)) operands.push_back({load, operand});
    }
    return operands;
  }

  double count_over(const LoopSet& loops) const {
    double count = 1;
    for (const Run* run : {&view_.results, &view_.steps}) {
      for (const ViewLoop& loop : *run) count *= loops[loop.position] ? static_cast<double>(loop.extent) : 1;
    }
    return count;
  }

  double packing_cycles(const PackedOperand& packed, const ViewLoop& vector) {
    Work work = {0, 3};
    for (const Operation& operation : view_.operations({packed.operand})) {
      const auto is_along_rows = [&](const ViewLoop& step) {
        return view_.space.step(operation.expr, step.position) == 1;
      };
      const bool transposes =
          operation.expr->op == Op::load &&
          std::abs(view_.space.step(operation.expr, vector.position)) > widest_shuffled_step &&
          std::ranges::any_of(view_.steps, is_along_rows);
      work += transposes ? Work{4, 4} : view_.work_of(operation, vector);
    }
    return work.cycles() * count_over(view_.space.loops_used(packed.operand)) / view_.lanes;
  }

  // Whether the tile's part of an operand lies in cache lines far apart, and is too large to stay in the L1
  // cache.
  bool is_scattered(const Expr& load, const Tiling& tiling) {
    const double elements =
        count_over(view_.space.loops_used(load) & (view_.steps.loops() | tiling.columns.loops()));
    const auto slides = [&](const ViewLoop& step) {
      return std::abs(view_.space.step(load, step.position)) <= view_.lanes &&
             view_.space.loops_used(load)[step.position];
    };
    return elements * size_in_bytes(load.dtype()) > static_cast<double>(draft_.target.caches.l1) &&
           std::ranges::none_of(view_.steps, slides);
  }

  // Whether a large operand and the result both pass through transposes, from beyond the cache.
  bool transposes_twice(const Tiling& tiling) {
    const double results = count_over(view_.results.loops());
    const auto is_large = [&](const PackedOperand& each) {
      return count_over(view_.space.loops_used(each.operand)) >= results;
    };
    return view_.space.step(view_.result, tiling.columns.back().position) != 1 &&
           results * size_in_bytes(view_.result.dtype()) > static_cast<double>(draft_.target.caches.l2) &&
           std::ranges::any_of(tiling.packed, is_large);
  }

  // For one step. The tail of an open width is computed in pieces, each a power of two.
  static double tile_cycles(const Tiling& tiling) {
    const int64_t rows = tiling.rows.extent(), columns = tiling.columns.extent();
    const int64_t tail = tiling.columns.is_open() ? columns % tiling.tile.columns() : 0;
    double cycles = tiling.tile.cycles(rows, columns - tail, tiling.limits.cost);
    for (int64_t piece = 1; piece <= tail; piece *= 2)
      cycles += tiling.tile.cycles(rows, tail & piece, tiling.limits.cost);
    return cycles;
  }

  // Threads divide the panels of weights that are larger than the rows.
  bool leaves_threads_uneven(const Tiling& tiling) const {
    const int64_t panels = parts(tiling.columns.extent(), tiling.tile.columns()),
                  threads = draft_.target.threads;
    return tiling.rows.is_open() && !hoisted_.empty() &&
           tiling.columns.extent() >= 2 * tiling.rows.extent() &&
           10 * parts(panels, threads) * threads >= 11 * panels;
  }

  const Intrinsic* intrinsic_for(const Tiling& tiling) {
    const Expr& step = step_[0];
    if (step_.size() != 1 || step->op != Op::add || view_.stage.stage.reducer->order() != Order::any ||
        view_.steps.empty() || tested_.any() || (tiling.packed.empty() && hoisted_.empty()) ||
        view_.lanes != draft_.target.lanes(i32)) {
      return nullptr;
    }
    for (const Intrinsic& intrinsic : Intrinsic::builtin()) {
      const auto operands = match_term(intrinsic, view_.terms[0]);
      if (operands && intrinsic.runs_on(draft_.target.instructions) &&
          view_.stage.stage.reducer->name() == "sum" && view_.steps.is_constant() &&
          view_.steps.extent() >= intrinsic.steps() &&
          std::ranges::all_of(*operands, [](const Expr& operand) { return operand->op == Op::load; })) {
        return &intrinsic;
      }
    }
    return nullptr;
  }

  void add_outer_product(Tiling tiling) {
    const ViewLoop& vector = tiling.columns.back();
    tiling.intrinsic = intrinsic_for(tiling);
    tiling.limits = limits_of(tiling, vector);
    tiling.limits.lanes = view_.lanes;
    const int64_t rows = tiling.rows.extent();
    const int64_t columns = tiling.columns.extent();
    const auto choose = [&] {
      tiling.tile = best_tile(draft_.target, f32, tiling.rows.tiled_extent(), tiling.columns.tiled_width(),
                              tiling.limits);
    };
    for (choose(); tiling.tile.vectors > 2 && leaves_threads_uneven(tiling); choose())
      tiling.limits.vectors = tiling.tile.vectors - 1;
    const double batches = count_over(view_.results.loops() & ~tiling.rows.loops() & ~tiling.columns.loops());
    double steps = batches * count_over(view_.steps.loops()) /
                   (tiling.intrinsic != nullptr ? tiling.intrinsic->steps() : 1);
    if (tiling.packed.empty() && rows > int64_t{2} * tiling.tile.rows) {
      for (const PackedOperand& each : column_operands(tiling.rows, tiling.columns))
        steps *= is_scattered(each.load, tiling) ? scattered_penalty : 1;
    }
    tiling.cycles =
        steps * tile_cycles(tiling) +
        batches * static_cast<double>(rows * parts(columns, view_.lanes)) * finishing_cycles(vector);
    for (const PackedOperand& each : tiling.packed) tiling.cycles += packing_cycles(each, vector);
    if (transposes_twice(tiling)) tiling.cycles *= scattered_penalty;
    found_.push_back(std::move(tiling));
  }

  void add_outer_products(const Run& rows, const Run& columns) {
    add_outer_product({.rows = rows, .columns = columns});
    // Panels count from the start of an axis, and a part of one may start anywhere.
    const auto is_part = [&](const ViewLoop& loop) { return scope_.parts.contains(loop.name); };
    if (rows.empty() || std::ranges::any_of(columns, is_part)) return;
    if (std::vector<PackedOperand> operands = column_operands(rows, columns); !operands.empty())
      add_outer_product({.rows = rows, .columns = columns, .packed = std::move(operands)});
  }

  void add_dot_product(const Run& lanes, const Run& rows, const Run& columns) {
    Tiling tiling{.rows = rows, .columns = columns, .lanes = lanes};
    // The result's own loop stands in for a tile of one.
    if (columns.empty()) tiling.columns = lanes;
    tiling.limits = limits_of(tiling, lanes.back());
    tiling.columns = columns;
    const StepCost& cost = tiling.limits.cost;
    if (!columns.empty() && cost.loads.per_row + cost.arithmetic.per_row == 0) return;
    if (!rows.empty() && cost.kept_vectors == 0) return;
    tiling.limits.lanes = 1;
    tiling.limits.vectors = columns.empty() ? 1 : most_unshared;
    tiling.limits.rows = std::min(tiling.limits.rows, most_unshared);
    // A long dot product hides latency with several vectors of its own.
    if (lanes.extent() >= int64_t{8} * view_.lanes) tiling.limits.cost.latency /= 2;
    tiling.tile = best_tile(draft_.target, f32, rows.tiled_extent(), columns.tiled_extent(), tiling.limits);

    const double batches = count_over(view_.results.loops() & ~rows.loops() & ~columns.loops());
    const double steps = count_over(view_.steps.loops() & ~lanes.loops()) *
                         static_cast<double>(parts(lanes.extent(), view_.lanes));
    const double halving =
        std::log2(view_.lanes) * (1 + cost.totals * (are_totals_coupled_ ? cost.totals : 1)) / 2 + 2;
    const double finishing = view_.stage.finish().defined() ? total_cost({view_.stage.finish()}) / 2 : 0;
    tiling.cycles = batches * steps * tiling.tile.cycles(rows.extent(), columns.extent(), cost) *
                        (rows.empty() ? 1 : dot_product_penalty) +
                    count_over(view_.results.loops()) * (halving + finishing);
    found_.push_back(std::move(tiling));
  }

  void add_dot_products() {
    Run free = view_.results;
    std::erase_if(free, [&](const ViewLoop& loop) { return barred_[loop.position]; });
    constexpr size_t most_tried = 3;
    if (free.size() > most_tried) free.erase(free.begin(), free.end() - most_tried);
    for (size_t last = view_.steps.size(); last-- > 0;) {
      if (barred_[view_.steps[last].position]) continue;
      const Run lanes =
          view_.run_ending_at(view_.steps, last, view_.loads, tested_.any() ? 0 : int64_t{16} * view_.lanes);
      add_dot_product(lanes, {}, {});
      for (size_t column = free.size(); column-- > 0;) {
        add_dot_product(lanes, {}, {free[column]});
        for (size_t row = 0; row < column; ++row) add_dot_product(lanes, {free[row]}, {free[column]});
      }
    }
  }

  Draft& draft_;
  StageView& view_;
  const Scope& scope_;
  const std::vector<Expr>& hoisted_;
  LoopSet barred_, tested_;
  bool are_totals_coupled_ = false;  ///< As a value and its position are.
  std::vector<Expr> step_, unpacked_;
  std::vector<Tiling> found_;
};

}  // namespace

LoopSet alternating_loops(StageView& view) {
  LoopSet loops;
  for (const Expr& test : guarded_terms(view.stage.stage).tests) {
    const bool alternates = test->op == Op::equal && is_pure_index(test) &&
                            ir::contains(test, [](const Expr& node) { return node->op == Op::modulo; });
    if (alternates) loops |= view.space.loops_used(test);
  }
  return loops;
}

Tiling choose_tiling(Draft& draft, StageView& view, const Scope& scope, const std::vector<Expr>& hoisted) {
  std::vector<Tiling> tilings = Tiler(draft, view, scope, hoisted).all();
  if (tilings.empty()) return {};
  std::vector<int> forms;
  for (size_t i = 0; i < std::min(tilings.size(), most_forms) &&
                     tilings[i].cycles <= widest_estimate_gap * tilings[0].cycles;
       ++i)
    forms.push_back(static_cast<int>(i));
  Tiling tiling = tilings[draft.choose(view.name, "form", forms, 0)];
  if (!tiling.columns.empty())
    tiling.tile = choose_tile(draft.target, f32, tiling.rows.tiled_extent(), tiling.columns.tiled_width(),
                              tiling.limits, draft.knobs, draft.knob_prefix(view.name));
  return tiling;
}

}  // namespace weft::planner
