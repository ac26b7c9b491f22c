#pragma once

#include "scheduled_stage.h"
#include "weft/dsl/facts.h"

namespace weft {

/// Works out the extents of a stage's loops, and its axes from their counters, as the nest is entered.
class LoopValues {
 public:
  enum class Tails : uint8_t { as_scheduled, guarded };

  /// What must be tested before going further in.
  struct Step {
    Expr condition;
    /// If set, the condition tells full rounds of this split from the last. Otherwise nothing runs where it
    /// fails.
    const LoopRelation* split = nullptr;
  };

  /// `extents` are those of the stage's first axes; the rest have their declared ones.
  LoopValues(const ScheduledStage& stage, const std::vector<Expr>& extents,
             Tails tails = Tails::as_scheduled);

  [[nodiscard]] Expr extent(const std::string& loop) const;
  [[nodiscard]] const Expr& value(const std::string& loop) const { return values_.at(loop); }
  void set(const std::string& loop, const Expr& value) { values_[loop] = value; }

  /// Fail the run if a fused reduction loop, which no tensor's size bounds, cannot be counted in 32 bits.
  [[nodiscard]] Stmt fused_rounds_checks() const;

  /// Derives what the values so far allow, up to the next test.
  std::optional<Step> next_step();

  [[nodiscard]] LoopValues in_full_round(const LoopRelation& split) const;
  [[nodiscard]] LoopValues in_last_round(const LoopRelation& split) const;

 private:
  [[nodiscard]] bool branches(const LoopRelation& split) const;
  [[nodiscard]] std::vector<size_t> positions_of(const std::string& loop) const;

  const ScheduledStage* stage_;
  Tails tails_;
  std::map<std::string, Expr> extents_;
  std::map<std::string, Expr> values_;
};

}  // namespace weft
