#pragma once
// Tunes one logical operator on a sample of its real inputs.

#include "compiler.h"
#include "search.h"
#include "timing.h"

namespace weft::tuner {

/// One call of a graph, cut out as a graph of its own, with the data that it gets there.
struct Sample {
  Graph graph;
  std::vector<Buffer> inputs;
  bool cold_weights = false;
};

/// The search for the plan of one logical operator.
class Task {
 public:
  /// Goes on from what `database` has for this operator, and for similar ones.
  Task(Operator logical, Sample sample, double flops, const TuningOptions& options, Compiler& compiler,
       const TuningDatabase& database);

  /// Tries the next candidate. Gives nothing if there is none, or if `seconds_left` ran out first.
  std::optional<TuningRecord> run_trial(double seconds_left);

  [[nodiscard]] bool is_exhausted() const { return is_exhausted_; }
  [[nodiscard]] double speedup() const { return best_speedup_; }

 private:
  [[nodiscard]] bool has_knobs() const { return !default_knobs_.declared().empty(); }
  [[nodiscard]] Program lower_with(const Plan& plan) const;
  [[nodiscard]] std::string try_in_this_process(const Plan& plan) const;
  bool prepare_trials(double seconds);
  void recall(const TuningDatabase& database);

  Operator logical_;
  Sample sample_;
  const TuningOptions& options_;
  Compiler& compiler_;
  TuningRecord blank_;  // What all records of this task share.
  Knobs default_knobs_;
  Plan best_plan_;
  double best_speedup_ = 1;
  Search search_;
  bool is_exhausted_ = false;
  // Made when a trial first needs them.
  std::optional<CompiledModel> best_model_;
  std::optional<std::vector<Buffer>> expected_;
};

}  // namespace weft::tuner
