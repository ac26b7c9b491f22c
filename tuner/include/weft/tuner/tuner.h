#pragma once
// Searches for faster plans for a graph or an operator, by timing candidates.

#include "weft/graph/options.h"
#include "weft/schedules/tuning_database.h"

namespace weft {

enum class Strategy : uint8_t {
  guided,  ///< Varies the best plans so far, in the ways that have paid.
  random,  ///< Draws every knob evenly. It is there to be compared with.
};

struct TuningProgress {
  double seconds = 0;  ///< Since the run began.
  int trials = 0;
  double best_seconds = 0;  ///< For one run of the graph, estimated from its kernels.
};

struct TuningOptions {
  CompileOptions compile = {};
  /// Read first, and appended to after each trial. Nothing is stored without one.
  std::optional<std::filesystem::path> database = {};
  /// Bounds the whole call, compiling included. With neither limit, it lasts until every plan has been tried.
  std::optional<double> seconds = 60;
  std::optional<int> trials = {};
  double trial_timeout = 20;  ///< In seconds.
  unsigned seed = 0;
  Strategy strategy = Strategy::guided;
  std::function<void(const TuningProgress&)> progress = {};
  Warn warn = {};
};

/// One logical operator, and all the calls of a run that compute it.
struct TunedKernel {
  std::string name, signature;
  int calls = 0;
  int trials = 0;
  double flops = 0;
  double before = 0, after = 0;  ///< Seconds inside the whole graph, with the default plan and the best.
  std::optional<TuningRecord> winner;
  Schedule schedule;  ///< Of the winner, or else of the default plan.
};

struct TuningResult {
  std::vector<TunedKernel> kernels;  ///< The slowest first.
  double before = 0, after = 0;      ///< Seconds for the whole graph, run in turns.
  double peak_flops = 0;             ///< Of multiply-adds in f32, on the target's threads.
  std::vector<TuningProgress> history;
  std::map<Outcome, int> outcomes;  ///< Of this run's trials.
  TuningDatabase database;          ///< What was read and what was found, for `with_tuning`.
};

/// Searches for faster plans for the kernels of `graph`, which runs on `inputs`. Each candidate is compiled,
/// checked and timed in a child process, so no other thread may be compiling during the call.
TuningResult tune(const Graph& graph, const std::vector<Buffer>& inputs, const TuningOptions& options = {});

/// The same for one operator as it stands, with the shapes of `inputs` for its named sizes.
TuningResult tune(const Operator& op, const std::vector<Buffer>& inputs, const TuningOptions& options = {});

/// A table of the kernels, and a plot of the best time against the time spent.
std::string to_string(const TuningResult& result);

/// The work in one call of an operator of constant shape. A multiply-add counts as two operations.
struct Workload {
  double flops = 0;
  size_t bytes = 0;  ///< Of its inputs and outputs.
};
Workload workload_of(const Operator& op);

}  // namespace weft
