// Chooses which loops of a script run in vectors, which on threads, and which are unrolled.

#include <algorithm>
#include <cmath>

#include "analysis/trip_counts.h"
#include "dependences/accumulations.h"
#include "planner/scripts/script_survey.h"
#include "planner/steps.h"
#include "scripts/loop_names.h"
#include "scripts/script_editor.h"
#include "weft/dsl/sizes.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"
#include "weft/schedules/register_tile.h"
#include "weft/schedules/vector_access.h"

namespace weft::planner {
namespace {

// In cycles.
constexpr double least_shared_cycles = 10000;
// The same for a sweep that takes turns with a parallel one. On one thread it would draw their data from the
// others.
constexpr double least_following_cycles = 1000;
// A loop with a smaller share of the script's time is left as it is.
constexpr double least_hot_share = 0.005;
// A longer vector loop is split again when it is lowered.
constexpr int most_lanes = 64;

class ScriptPlanner {
 public:
  ScriptPlanner(Draft& draft, std::string name)
      : draft_(draft),
        name_(std::move(name)),
        body_(draft.stage(name_).stage.body),
        names_(scripts::distinct_names(body_)) {}

  void plan() {
    std::vector<ScriptLoop> loops = survey_loops(body_, draft_.target);
    for (const ScriptLoop& loop : loops) total_cycles_ += likely_runs(loop.path) * loop.cycles;
    for (ScriptLoop& loop : loops) choose_vectors(loop);
    if (draft_.target.threads > 1 && !holds(body_, LoopKind::parallel)) choose_threads_among(loops);
    for (ScriptLoop& loop : loops) add_directives(loop);
    // A user's loop may have a name that a split would make.
    if (!is_accepted(loops_)) return;
    draft_.add(loops_);
    for (const Schedule& extra : extras_) {
      if (is_accepted(extra)) draft_.add(extra);
    }
    for (const StridedOperand& operand : whole_copies_) add_whole_copy(operand);
  }

 private:
  [[nodiscard]] bool is_accepted(const Schedule& more) const {
    if (more.directives().empty()) return true;
    ScheduledStages trial = draft_.stages();
    try {
      for (const Directive& directive : more.directives()) trial.apply(directive);
      static_cast<void>(scripts::ScriptEditor(trial, trial.all[trial.position(name_, {})]));
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  [[nodiscard]] bool is_hot(const ScriptLoop& loop) const {
    return likely_runs(loop.path) * loop.serial_cycles >= least_hot_share * total_cycles_;
  }

  // The array that an innermost loop updates along its counter, again in each iteration of the loop around.
  static Tensor repeated_row(const ScriptLoop& loop, const ScriptLoop& around) {
    Stmt between = around.loop().body;
    while (between.as<stmt::Let>() != nullptr) between = Stmt(between.as<stmt::Let>()->body);
    if (between.operator->() != loop.statement.operator->() || !loop.has_set_extent() ||
        loop.vector->has_inner_loops || around.loop().kind != LoopKind::serial || around.trips < 4)
      return {};
    const std::vector<scripts::Access> accesses = scripts::accesses_in(around.statement);
    const auto write = std::ranges::find(accesses, true, &scripts::Access::writes);
    if (write == accesses.end() || write->element->args.empty()) return {};
    scripts::Variables inside = scripts::bound_in(around.statement);
    inside.erase(loop.loop().counter.node());
    const std::vector<Expr>& indices = write->element->args;
    const bool fits =
        ir::same(indices.back(), loop.loop().counter) && accesses.size() > 1 &&
        std::ranges::all_of(indices,
                            [&](const Expr& index) {
                              return is_pure_index(index) && scripts::is_invariant(index, inside);
                            }) &&
        std::ranges::all_of(
            accesses, [&](const scripts::Access& each) { return ir::same(each.element, write->element); });
    return fits ? write->element->tensor : Tensor();
  }

  // Several vectors at once hide the latency of each step, as far as registers and the L1 cache hold them.
  [[nodiscard]] int usual_vectors(const ScriptLoop& loop, bool is_tile) const {
    const VectorEstimate& estimate = *loop.vector;
    const int registers = draft_.target.vector_registers();
    const auto totals = static_cast<int>(loop.sharing->totals.size());
    constexpr double long_body = 12;  // In cycles.
    int vectors = 4;
    // Where an extent is not constant, a wide vector has a costly tail.
    double least_trips = loop.has_set_extent() ? 1 : 8;
    if (is_tile) {
      vectors = registers / 2;
    } else if (estimate.has_inner_loops) {
      if (estimate.has_masks || estimate.has_gathers) vectors = 2;
      if (estimate.walks_columns && !estimate.has_masks) vectors = 8;
      if (estimate.own_cycles > 4 * long_body && 10 * estimate.own_cycles > estimate.cycles) vectors = 2;
      if (estimate.has_gathers && estimate.has_colliding_rows) vectors = 1;
      while (vectors > 1 &&
             estimate.scratch_bytes * vectors * estimate.lanes > static_cast<double>(draft_.target.caches.l1))
        vectors /= 2;
      if (likely_runs(loop.path) < draft_.target.threads) least_trips *= draft_.target.threads;
    } else {
      if ((totals == 0 && loop.extent() != 4 * estimate.lanes) || totals > 2 || estimate.cycles > long_body)
        vectors = 2;
      if (estimate.has_masks || estimate.has_gathers || estimate.cycles > 4 * long_body) vectors = 1;
    }
    while (vectors > 1 && (vectors * estimate.lanes > most_lanes ||
                           (!is_tile && vectors * estimate.lanes * least_trips > loop.trips)))
      vectors /= 2;
    return std::min(vectors, 8);
  }

  void choose_vectors(ScriptLoop& loop, const ScriptLoop* around = nullptr) {
    if (loop.loop().kind == LoopKind::vectorized || !is_hot(loop)) return;
    if (loop.vector) {
      const bool is_tile = around != nullptr && repeated_row(loop, *around).defined();
      std::vector<int> candidates = {0};
      for (int vectors = 1; vectors <= 8 && vectors * loop.vector->lanes <= most_lanes; vectors *= 2)
        candidates.push_back(vectors);
      loop.width =
          loop.vector->lanes * draft_.choose(name_, loop.name + ".vectors", candidates,
                                             loop.gains_from_vectors ? usual_vectors(loop, is_tile) : 0);
    }
    for (size_t i = 0; i < loop.inner.size() && loop.width == 0; ++i) choose_vectors(loop.inner[i], &loop);
  }

  static bool is_short(const ScriptLoop& loop) {
    // A named size may well be far larger than is guessed, and a short loop then makes just one task.
    const bool may_grow = !loop.extent() && loop.loop().extent->is_index && likely_runs(loop.path) <= 1;
    return loop.cycles < least_shared_cycles && !may_grow;
  }

  // Gives whether one of them, or a loop inside, is now parallel.
  bool choose_threads_among(std::vector<ScriptLoop>& loops) {
    bool has_any = false;
    std::set<Tensor> spread;
    for (ScriptLoop& loop : loops) {
      if (is_short(loop) || !choose_threads(loop)) continue;
      has_any = true;
      for (const scripts::Access& access : scripts::accesses_in(loop.statement))
        spread.insert(access.element->tensor);
    }
    const auto is_spread = [&](const scripts::Access& access) {
      return access.element->tensor.rank() > 0 && spread.contains(access.element->tensor);
    };
    for (ScriptLoop& loop : loops) {
      if (is_short(loop) && loop.cycles >= least_following_cycles && likely_runs(loop.path) > 1 &&
          std::ranges::any_of(scripts::accesses_in(loop.statement), is_spread))
        choose_threads(loop);
    }
    return has_any;
  }

  bool choose_threads(ScriptLoop& loop) {
    if (loop.loop().kind == LoopKind::vectorized) return false;
    const double steps = loop.width > 0 ? std::ceil(loop.trips / loop.width) : loop.trips;
    const auto inner_ones = [&] { return loop.width == 0 && choose_threads_among(loop.inner); };
    if (steps < 2 || sharing_of(loop) == nullptr) return inner_ones();
    const int threads = draft_.target.threads;
    const bool pays_for_copies =
        4 * threads * copied_elements(loop) < std::max(loop.cycles, least_shared_cycles);
    const bool is_uneven = steps < 4 * threads && std::fmod(steps, threads) != 0;
    if (is_uneven && inner_ones()) return true;
    loop.is_parallel = draft_.choose(name_, loop.name + ".parallel", pays_for_copies);
    return loop.is_parallel || (!is_uneven && inner_ones());
  }

  // Gives the name of the serial loop in a task, if there is one.
  std::string add_tasks(const ScriptLoop& loop) {
    const std::string name = loop.is_split() ? loop.name + ".outer" : loop.name;
    const auto steps = static_cast<int64_t>(loop.width > 0 ? std::ceil(loop.trips / loop.width) : loop.trips);
    // Each task has a copy of the totals.
    const bool copies_arrays = copied_elements(loop) > static_cast<double>(loop.sharing->totals.size());
    const int64_t tasks = int64_t{draft_.target.threads} * (copies_arrays ? 1 : 8);
    // Short tasks suit any size, but sweeps that repeat should leave each thread the same part.
    const bool is_even =
        loop.extent() || (loop.has_set_extent() && (copies_arrays || likely_runs(loop.path) > 1));
    const double least_steps =
        std::min(least_shared_cycles / 2 * static_cast<double>(steps) / loop.cycles, 1e6);
    const int64_t each =
        is_even ? even_block(steps, parts(steps, tasks)) : static_cast<int64_t>(std::ceil(least_steps));
    loops_ = each > 1 ? loops_.split(name_, name, static_cast<int>(each)).parallel(name_, name + ".outer")
                      : loops_.parallel(name_, name);
    return each > 1 ? name + ".inner" : "";
  }

  void add_directives(ScriptLoop& loop, const ScriptLoop* around = nullptr) {
    if (loop.loop().kind == LoopKind::vectorized || !is_hot(loop)) return;
    if (loop.width > 0) {
      loops_ = loop.is_split() ? loops_.vectorize(name_, loop.name, loop.width)
                               : loops_.vectorize(name_, loop.name);
      for (const StridedOperand& operand : loop.vector->copies)
        add_copy(operand, loop.is_split() ? loop.name + ".inner" : loop.name);
      if (around != nullptr && !around->is_parallel && !loop.is_parallel) add_tile(loop, *around);
    }
    const std::string steps =
        loop.is_parallel && (loop.width == 0 || loop.is_split()) ? add_tasks(loop) : loop.name;
    for (ScriptLoop& inner : loop.inner)
      loop.width == 0 ? add_directives(inner, &loop)
                      : add_steps_in_vectors(inner, loop.width / loop.vector->lanes);
    if (loop.width == 0 && !steps.empty()) add_unrolling(loop, steps);
    unroll_short_loops(loop);
  }

  void add_steps_in_vectors(ScriptLoop& loop, int vectors) {
    for (ScriptLoop& inner : loop.inner) add_steps_in_vectors(inner, vectors);
    if (!is_hot(loop) || taken_.contains(loop.name)) return;
    // A short step waits for the one before, unless there are this many totals.
    constexpr int busy_totals = 8;
    const bool waits = is_tight(loop) && loop.trips >= 4 * busy_totals && vectors < busy_totals &&
                       sharing_of(loop) != nullptr && loop.sharing->totals.size() == 1 &&
                       copied_elements(loop) == 1 &&
                       is_float(scripts::accumulators_in(loop.statement).begin()->first.dtype());
    const int parts =
        waits ? draft_.choose(name_, loop.name + ".totals", {1, 2, 4}, std::min(busy_totals / vectors, 4))
              : 1;
    if (parts == 1) return add_unrolling(loop, loop.name);
    loops_ = loops_.unroll(name_, loop.name, parts)
                 .rfactor(name_, loop.name + ".inner", loop.sharing->totals[0] + "_parts");
  }

  // Whether counting takes much of its time.
  static bool is_tight(const ScriptLoop& loop) {
    constexpr double short_body = 4.6;
    return loop.has_set_extent() && loop.trips >= 16 && loop.serial_cycles <= short_body * loop.trips &&
           !scripts::has_loop(loop.loop().body);
  }

  void add_unrolling(const ScriptLoop& loop, const std::string& name) {
    if (loop.loop().kind != LoopKind::serial || scripts::has_loop(loop.loop().body) ||
        scripts::find_jump(loop.loop().body).defined())
      return;
    const int factor = draft_.choose(name_, loop.name + ".unroll", {1, 2, 4}, is_tight(loop) ? 4 : 1);
    if (factor > 1) loops_ = loops_.unroll(name_, name, factor);
  }

  void unroll_short_loops(const ScriptLoop& loop) {
    ir::visit(loop.loop().body, [&](const Stmt& each) {
      if (!is_short_loop(each) || is_fill(each) || each.as<stmt::For>()->kind != LoopKind::serial) return;
      const std::string& name = names_.at(each.as<stmt::For>()->counter);
      if (taken_.insert(name).second) loops_ = loops_.unroll(name_, name);
    });
  }

  // Keeps a part of the row in registers while the loop around runs.
  void add_tile(const ScriptLoop& loop, const ScriptLoop& around) {
    const Tensor row = repeated_row(loop, around);
    if (!row.defined()) return;
    const Schedule whole = loop.is_split() ? Schedule() : Schedule().split(name_, loop.name, loop.width);
    const std::string tile = copy_name(row, "_tile");
    extras_.push_back(whole.reorder(name_, {loop.name + ".outer", around.name})
                          .then(cached(row, tile, loop.name + ".outer"))
                          .store_in_registers(tile));
  }

  std::string copy_name(const Tensor& tensor, const std::string& suffix) {
    std::string name = draft_.fresh_name(tensor.name() + suffix);
    while (!copy_names_.insert(name).second) name = draft_.fresh_name(name + "_");
    return name;
  }

  [[nodiscard]] Schedule cached(const Tensor& array, const std::string& cache,
                                const std::string& loop) const {
    const std::string name = draft_.stages().all.size() == 1 ? array.name() : name_ + "." + array.name();
    return Schedule().cache_write(name, cache).compute_at(cache, name_, loop);
  }

  void add_copy(const StridedOperand& operand, std::string loop) {
    const Tensor& tensor = operand.tensor;
    if (operand.copy == StridedOperand::Copy::whole) return whole_copies_.push_back(operand);
    if (operand.copy == StridedOperand::Copy::by_line) {
      const std::string& steps = names_.at(operand.along);
      if (taken_.insert(steps).second) loops_ = loops_.split(name_, steps, cache_line / sizeof(float));
      loop = steps + ".outer";
    }
    const std::string copy = copy_name(tensor, "_copy");
    if (tensor.stage()->kind == StageKind::storage) return extras_.push_back(cached(tensor, copy, loop));
    Schedule& copying =
        extras_.emplace_back(Schedule().cache_read(name_, tensor.name(), copy).compute_at(copy, name_, loop));
    if (likely_extent(tensor.shape().back()) >= transposed_together)
      copying = copying.unroll(copy, fmt::format("i{}", tensor.rank() - 1), transposed_together);
  }

  void add_whole_copy(const StridedOperand& operand) {
    Names order;
    for (size_t axis = 0; axis < operand.tensor.rank(); ++axis) {
      if (axis != operand.axis) order.push_back(fmt::format("i{}", axis));
    }
    order.push_back(fmt::format("i{}", operand.axis));
    draft_.add(Schedule().storage_order(draft_.copy_input(name_, operand.tensor), order));
  }

  Draft& draft_;
  std::string name_;
  Stmt body_;
  std::map<Expr, std::string, ir::Before> names_;
  double total_cycles_ = 0;
  Schedule loops_;
  std::set<std::string> taken_;  ///< The loops inside others that have their directives already.
  std::set<std::string> copy_names_;
  std::vector<Schedule> extras_;  ///< Each is left out if it is refused.
  std::vector<StridedOperand> whole_copies_;
};

}  // namespace

void plan_script(Draft& draft, const std::string& name) { ScriptPlanner(draft, name).plan(); }

}  // namespace weft::planner
