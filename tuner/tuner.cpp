#include "weft/tuner/tuner.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "network.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/loop_program.h"
#include "weft/dsl/printer.h"
#include "weft/graph/single_operator.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using namespace tuner;

// The same loops are compiled for the whole graph, for samples, and again to confirm the winners.
class KernelMemo {
 public:
  Kernel operator()(const LoopProgram& program, const Target& target) {
    const std::string text = to_string(program);
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = kernels_.find(text); found != kernels_.end()) return found->second;
    }
    const Kernel kernel = jit(program, target);
    const std::scoped_lock lock(mutex_);
    return kernels_.try_emplace(text, kernel).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Kernel> kernels_;
};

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
    options_.compile.compile_kernel = std::ref(memo_);
    options_.compile.progress = {};
    if (!options_.database) return;
    std::error_code unknown;
    if (std::filesystem::exists(*options_.database, unknown))
      records_ = TuningDatabase::load(*options_.database, options_.warn).records();
    // A file that cannot be written should be found out now, and not after the first trial.
    TuningDatabase::append(*options_.database, {});
  }

  TuningResult tune(const Graph& graph, const std::vector<Buffer>& inputs) {
    CompileOptions within_budget = options_.compile;
    within_budget.progress = [&](size_t done, size_t total) {
      if (done < total && seconds_left() < 0)
        fail("{} s is too short to compile all kernels once; {} of {} were done", *options_.seconds, done,
             total);
    };
    const double start = watch_.seconds();
    const CompiledModel untuned = compile(lower(graph, within_budget), within_budget);
    const double build_seconds = watch_.seconds() - start;
    const double budget = options_.seconds.value_or(10);
    const Profile first = profile({untuned}, inputs, std::min(budget / 50, 1.0))[0];
    result_.before = median(first.total);
    result_.peak_flops = measure_peak(options_.compile.target);

    families_ = families_of(graph, untuned, options_.compile);
    for (Family& family : families_) family.summary.before = median(first.by_key.at(family.key));
    std::ranges::stable_sort(families_, std::greater(),
                             [](const Family& family) { return family.summary.before; });
    samples_ = take_samples(graph, inputs, families_, within_budget);
    efforts_.resize(families_.size());

    // Confirming compiles some kernels anew, packs all weights, and runs both models some times.
    const double confirming = std::max(std::min(budget / 40, 6.0), 25 * result_.before);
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

  [[nodiscard]] double best_seconds(size_t i) const {
    return families_[i].summary.before / (efforts_[i].task ? efforts_[i].task->speedup() : 1);
  }

  // What a second of search may win. A kernel near the peak has little left, unless it can do less
  // arithmetic.
  [[nodiscard]] double promise(size_t i) const {
    const Effort& effort = efforts_[i];
    if (effort.task && effort.task->is_exhausted()) return 0;
    const double share_of_peak = families_[i].summary.flops / best_seconds(i) / result_.peak_flops;
    return best_seconds(i) * std::max(1 - share_of_peak, 0.25) /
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
                            TuningDatabase(records_));
      }
      const std::optional<TuningRecord> record = effort.task->run_trial(seconds_left() - reserve);
      effort.seconds += watch.seconds();
      if (!record) continue;
      store({*record});
      effort.seconds_in_vain = record->outcome == Outcome::won ? 0 : effort.seconds_in_vain + watch.seconds();
      ++result_.outcomes[record->outcome];
      ++summary.trials;
      note_progress(++trials);
    }
  }

  void withdraw(const std::string& key) {
    std::vector<TuningRecord> withdrawals;
    for (TuningRecord record : records_) {
      if (record.key != key || record.outcome != Outcome::won) continue;
      record.outcome = Outcome::withdrawn;
      record.schedule.reset();
      withdrawals.push_back(std::move(record));
    }
    store(withdrawals);
  }

  // A plan that won alone may lose among its neighbours, with whom it shares caches and scratch.
  void confirm(const Graph& graph, const std::vector<Buffer>& inputs, const CompiledModel& untuned,
               double seconds) {
    efforts_.clear();
    const TuningDatabase found(records_);
    CompileOptions options = options_.compile;
    options.recipes = with_tuning(options.recipes, found);
    const CompiledModel tuned = compile(lower(graph, options), options);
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
      if (!summary.winner && found.best(family.key)) withdraw(family.key);
      if (summary.winner) result_.after = result_.before / overall;
      summary.before = median(before.by_key.at(family.key));
      summary.after = summary.winner ? summary.before / ratio_of(family.key) : summary.before;
      summary.schedule =
          (summary.winner ? options : options_.compile).recipes.plan(family.logical, options.target).schedule;
      result_.kernels.push_back(summary);
    }
  }

  Stopwatch watch_;
  KernelMemo memo_;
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
