// Shares a tuning run's time among a graph's kernels, and confirms their wins in the whole graph.

#include "weft/tuner/tuner.h"

#include <algorithm>
#include <cmath>

#include "network.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/loop_program.h"
#include "weft/dsl/printer.h"
#include "weft/graph/single_operator.h"
#include "weft/runtime/fail.h"
#include "weft/tuner/limits.h"

namespace weft {
namespace {

using namespace tuner;

// Measuring the whole graph, before the search and after it, takes a part of the budget, up to a limit.
constexpr double budget_if_unlimited = 10;
constexpr double profiling_divisor = 50, most_profiling_seconds = 1;
constexpr double confirming_divisor = 40, most_confirming_seconds = 6;
constexpr double least_confirming_runs = 25;

// A run goes on from the wins that an earlier run had no time to confirm.
TuningDatabase as_if_confirmed(std::vector<TuningRecord> records) {
  for (TuningRecord& record : records) {
    if (record.outcome == Outcome::unconfirmed) record.outcome = Outcome::won;
  }
  return TuningDatabase(std::move(records));
}

double paired_ratio(const Rounds& before, const Rounds& after) {
  Rounds ratios;
  for (size_t i = 0; i < before.size(); ++i) ratios.push_back(before[i] / after[i]);
  return median(ratios);
}

class TuningRun {
 public:
  explicit TuningRun(TuningOptions options) : options_(std::move(options)) {
    if (options_.seconds && !(*options_.seconds > 0)) fail("tuning needs a positive number of seconds");
    if (!(options_.trial_timeout > 0)) fail("a trial needs a positive timeout");

    if (!options_.database) return;
    std::error_code unknown;
    if (std::filesystem::exists(*options_.database, unknown))
      records_ = TuningDatabase::load(*options_.database, options_.warn).records();
    // A file that cannot be written should be found out now, and not after the first trial.
    TuningDatabase::append(*options_.database, {});
  }

  TuningResult tune(const Graph& graph, const std::vector<Buffer>& inputs) {
    const double start = watch_.seconds();
    const CompiledModel untuned = compile_in_time(graph);
    const double build_seconds = watch_.seconds() - start;
    const double budget = options_.seconds.value_or(budget_if_unlimited);
    const Profile first =
        profile({untuned}, inputs, std::min(budget / profiling_divisor, most_profiling_seconds))[0];
    result_.before = median(first.total);
    result_.peak_flops = measure_peak(options_.compile.target);

    families_ = families_of(graph, untuned, options_.compile);
    for (Family& family : families_) family.summary.before = median(first.by_key.at(family.key));
    std::ranges::stable_sort(families_, std::greater(),
                             [](const Family& family) { return family.summary.before; });
    samples_ =
        take_samples(graph, inputs, families_, [&](const Graph& part) { return compile_in_time(part); });
    efforts_.resize(families_.size());

    // Confirming compiles some kernels anew, packs all weights, and runs both models some times.
    const double confirming = std::max(std::min(budget / confirming_divisor, most_confirming_seconds),
                                       least_confirming_runs * result_.before);
    search(build_seconds / 2 + confirming);
    confirm(graph, inputs, untuned, confirming);
    // Again, since the first measurement may have fallen in one of a shared machine's slow spells.
    result_.peak_flops = std::max(result_.peak_flops, measure_peak(options_.compile.target));
    result_.database = TuningDatabase(records_);
    return result_;
  }

 private:
  struct Effort {
    std::optional<Task> task;
    double seconds = 0;
    double seconds_in_vain = 0;  // Since the last win.
  };

  [[nodiscard]] double seconds_left() const { return options_.seconds.value_or(INFINITY) - watch_.seconds(); }

  CompiledModel compile_in_time(const Graph& graph) {
    std::optional<CompiledModel> model =
        compiler_.compile_within(lower(graph, options_.compile), seconds_left());
    if (!model)
      fail("{:.3g} s is too short to compile all kernels once; give more seconds",
           options_.seconds.value_or(0));
    return *std::move(model);
  }

  [[nodiscard]] double best_seconds(size_t i) const {
    return families_[i].summary.before / (efforts_[i].task ? efforts_[i].task->speedup() : 1);
  }

  // What a second of search may win. A kernel near the peak has little headroom, but never none, since
  // another plan may do less arithmetic.
  [[nodiscard]] double promise(size_t i) const {
    const Effort& effort = efforts_[i];
    if (effort.task && effort.task->is_exhausted()) return 0;
    constexpr double least_headroom = 0.25;
    const double share_of_peak = families_[i].summary.flops / best_seconds(i) / result_.peak_flops;
    return best_seconds(i) * std::max(1 - share_of_peak, least_headroom) /
           (1 + effort.seconds + effort.seconds_in_vain);
  }

  void store(const std::vector<TuningRecord>& records) {
    if (options_.database) TuningDatabase::append(*options_.database, records);
    records_.insert(records_.end(), records.begin(), records.end());
  }

  void note_progress(int trials) {
    double best = result_.before;
    for (size_t i = 0; i < families_.size(); ++i) best -= families_[i].summary.before - best_seconds(i);
    result_.history.push_back({watch_.seconds(), trials, std::max(best, 0.0)});
    if (options_.progress) options_.progress(result_.history.back());
  }

  void search(double reserve) {
    int trials = 0;
    note_progress(trials);
    while (!families_.empty() && seconds_left() > reserve && trials < options_.trials.value_or(INT32_MAX)) {
      size_t i = 0;
      for (size_t other = 1; other < families_.size(); ++other) i = promise(other) > promise(i) ? other : i;
      if (promise(i) == 0) return;

      const Stopwatch watch;
      Effort& effort = efforts_[i];
      TunedKernel& summary = families_[i].summary;
      if (!effort.task) {
        effort.task.emplace(families_[i].logical, samples_[i], summary.flops / summary.calls, options_,
                            compiler_, as_if_confirmed(records_));
      }
      const std::optional<TuningRecord> record = effort.task->run_trial(seconds_left() - reserve);
      effort.seconds += watch.seconds();
      if (!record) continue;
      TuningRecord stored = *record;
      if (stored.outcome == Outcome::won) stored.outcome = Outcome::unconfirmed;
      store({stored});
      effort.seconds_in_vain = record->outcome == Outcome::won ? 0 : effort.seconds_in_vain + watch.seconds();
      ++result_.outcomes[record->outcome];
      ++summary.trials;
      note_progress(++trials);
    }
  }

  // Withdraws `best` and the unconfirmed wins that it had beaten. An earlier run's confirmed win then
  // applies again.
  void withdraw(const TuningRecord& best) {
    const TuningDatabase known(records_);
    std::vector<TuningRecord> withdrawals;
    for (TuningRecord record : records_) {
      const bool is_best = record.outcome == Outcome::won && record.speedup == best.speedup;
      if (record.key != best.key || !(is_best || record.outcome == Outcome::unconfirmed) ||
          known.is_withdrawn(record))
        continue;
      record.outcome = Outcome::withdrawn;
      record.schedule.reset();
      withdrawals.push_back(std::move(record));
    }
    store(withdrawals);
  }

  void store_verdict(const TuningRecord& best, bool helps) {
    if (!helps) return withdraw(best);
    const std::optional<TuningRecord> in_force = TuningDatabase(records_).best(best.key);
    if (!in_force || in_force->speedup != best.speedup) store({best});
  }

  // A plan that won alone may lose among its neighbours, with whom it shares caches and scratch.
  void confirm(const Graph& graph, const std::vector<Buffer>& inputs, const CompiledModel& untuned,
               double seconds) {
    efforts_.clear();
    const TuningDatabase found = as_if_confirmed(records_);
    CompileOptions options = options_.compile;
    options.recipes = with_tuning(options.recipes, found);
    const CompiledModel tuned = compiler_.compile(lower(graph, options));
    const std::vector<Profile> profiles =
        profile({untuned, tuned}, inputs, std::min(seconds_left(), 2 * seconds));
    const Profile& before = profiles[0];
    Profile after = profiles[1];

    const auto ratio_of = [&](const std::string& key) {
      return paired_ratio(before.by_key.at(key), profiles[1].by_key.at(key));
    };
    for (Family& family : families_) {
      family.summary.winner = found.best(family.key);
      if (!family.summary.winner || ratio_of(family.key) > 1) continue;
      family.summary.winner.reset();
      for (size_t i = 0; i < after.total.size(); ++i)
        after.total[i] += before.by_key.at(family.key)[i] - after.by_key.at(family.key)[i];
    }
    const double overall = paired_ratio(before.total, after.total);
    result_.before = result_.after = median(before.total);
    for (Family& family : families_) {
      TunedKernel& summary = family.summary;
      if (overall <= 1) summary.winner.reset();
      if (const std::optional<TuningRecord> best = found.best(family.key))
        store_verdict(*best, summary.winner.has_value());
      if (summary.winner) result_.after = result_.before / overall;
      summary.before = median(before.by_key.at(family.key));
      summary.after = summary.winner ? summary.before / ratio_of(family.key) : summary.before;
      summary.schedule =
          (summary.winner ? options : options_.compile).recipes.plan(family.logical, options.target).schedule;
      result_.kernels.push_back(summary);
    }
  }

  Stopwatch watch_;
  Compiler compiler_;
  TuningOptions options_;
  std::vector<TuningRecord> records_;
  // One of each for a logical operator.
  std::vector<Family> families_;
  std::vector<Sample> samples_;
  std::vector<Effort> efforts_;
  TuningResult result_;
};

}  // namespace

TuningResult tune(const Graph& graph, const std::vector<Buffer>& inputs, const TuningOptions& options) {
  TuningRun run(options);
  return run.tune(optimize(graph, options.compile), inputs);
}

TuningResult tune(const Operator& op, const std::vector<Buffer>& inputs, const TuningOptions& options) {
  return TuningRun(options).tune(graph_of(with_sizes_of(op, inputs)), inputs);
}

}  // namespace weft
