#pragma once
// What tuning has found, as JSON Lines: a record for each trial.

#include <filesystem>

#include "weft/schedules/recipe.h"

namespace weft {

enum class Outcome : uint8_t {
  won,          ///< Faster than the best before it, by more than the noise, and in the whole network too.
  lost,         ///< Right, but no faster.
  wrong,        ///< Its results differ from the definition's.
  refused,      ///< It did not compile, or its run failed.
  crashed,      ///< Its process died.
  timed_out,    ///< Its process was stopped.
  withdrawn,    ///< The win with the same knobs and speedup did not help the whole network.
  unconfirmed,  ///< It won alone, and has yet to run in the whole network.
};

std::string to_string(Outcome outcome);

struct TuningRecord {
  std::string key;  ///< See `tuning_key`.
  // These find the records of similar operators.
  std::string operator_name, target;
  int threads = 1;
  double flops = 0;

  KnobValues knobs;
  /// Of the operator itself. Absent where the knobs are those of its recipe.
  std::optional<Schedule> schedule;

  Outcome outcome = Outcome::lost;
  double seconds = 0;
  double speedup = 0;  ///< Over the default plan. Unlike seconds, it can be compared between runs.
  std::string detail;  ///< What went wrong.
};

/// A hash of the operator's definition and shapes, the instruction set and the number of threads.
std::string tuning_key(const Operator& op, const Target& target);
/// The name under which records for `target` are kept. "avx512-bf16" shares those of "avx512-vnni".
std::string tuning_target(Target target);

class TuningDatabase {
 public:
  TuningDatabase() = default;
  explicit TuningDatabase(std::vector<TuningRecord> records) : records_(std::move(records)) {}

  /// Reads past a torn record, and warns of other lines that it cannot use. Refuses a file of another kind.
  static TuningDatabase load(const std::filesystem::path& path, const Warn& warn = {});
  /// Adds a line, and makes the file if need be. Any number of processes may do so at once.
  static void append(const std::filesystem::path& path, const std::vector<TuningRecord>& records);

  [[nodiscard]] const std::vector<TuningRecord>& records() const { return records_; }
  /// Whether another record takes this win back.
  [[nodiscard]] bool is_withdrawn(const TuningRecord& win) const;
  /// The winner with the greatest speedup that was not withdrawn. The order of the records does not matter.
  [[nodiscard]] std::optional<TuningRecord> best(const std::string& key) const;
  /// The number of threads that the records for `target`, a `Target::name`, were tuned for, if they agree.
  [[nodiscard]] std::optional<int> threads_for(const std::string& target) const;

 private:
  std::vector<TuningRecord> records_;
};

/// Told of each operator that a plan is asked for: its key, and whether the database had one.
using OnLookup = std::function<void(const std::string& key, bool found)>;

/// `recipes`, but with the best plan in `database` wherever it has one that still applies.
RecipeBook with_tuning(const RecipeBook& recipes, TuningDatabase database, OnLookup on_lookup = {});

}  // namespace weft
