#pragma once
// The arithmetic of splits and fusions: each loop's extent, and each axis in terms of the loops' counters.

#include <map>
#include <optional>

#include "weft/dsl/facts.h"
#include "weft/dsl/stage.h"
#include "weft/schedules/loop_nest.h"

namespace weft {

/// What a nest runs over, before any directive. Its bounds may use the variables of earlier axes.
struct NestAxis {
  std::string name;
  Expr variable;
  Expr begin;
  Expr extent;  ///< Not negative.
};

/// All of a compute stage's axes, and then its reduction axes.
std::vector<NestAxis> axes_of(const Stage& stage);

/// Filled in as the nest is entered, one counter at a time.
class LoopValues {
 public:
  enum class Tails : uint8_t { as_scheduled, guarded };

  /// What must be tested before going further in.
  struct TailTest {
    Expr condition;
    /// If set, the condition tells the full iterations of this split from the last. Otherwise nothing runs
    /// where it fails.
    const LoopRelation* split = nullptr;
  };

  LoopValues(const LoopNest& nest, std::vector<NestAxis> axes, Tails tails = Tails::as_scheduled);

  [[nodiscard]] Expr extent(const std::string& loop) const;
  /// How far one iteration of the outer part moves the loop that was split.
  [[nodiscard]] Expr stride(const LoopRelation& split) const;
  /// Counted from 0.
  [[nodiscard]] const Expr& value(const std::string& loop) const { return values_.at(loop); }
  void set(const std::string& loop, const Expr& value) { values_[loop] = value; }
  /// The variable of each axis that is known by now, with its value.
  [[nodiscard]] ir::Substitution axis_values() const;

  /// Whether any loop that `loop` has become has its value.
  [[nodiscard]] bool has_entered(const std::string& loop) const;
  /// The first value and the number of values that `loop` takes in the loops not yet entered, if they are a
  /// range.
  [[nodiscard]] std::optional<std::pair<Expr, Expr>> range_ahead(const std::string& loop) const;

  /// Derives what the values so far allow, up to the next test.
  std::optional<TailTest> next_test();
  [[nodiscard]] LoopValues in_full_iteration(const LoopRelation& split) const;
  [[nodiscard]] LoopValues in_last_iteration(const LoopRelation& split) const;

  /// For one body that serves the full iterations and the last.
  [[nodiscard]] LoopValues in_any_iteration(const LoopRelation& split) const;
  /// Within the last iteration: `length` values of the inner part, from `offset`.
  [[nodiscard]] LoopValues in_piece(const LoopRelation& split, const Expr& offset, int64_t length) const;
  /// The counter that `loop` would have if the tails entered since `outer` were not cut into pieces.
  [[nodiscard]] Expr uncut_value(const std::string& loop, const LoopValues& outer) const;
  /// Whether `loop` has only been split, if anything.
  [[nodiscard]] bool is_unfused(const std::string& loop) const;
  /// The loops that `loop` has become, outermost first.
  [[nodiscard]] std::vector<Loop> loops_of(const std::string& loop) const;

  /// Fails the run if `relation` makes a loop that cannot be counted in 32 bits.
  [[nodiscard]] Stmt overflow_check(const LoopRelation& relation, const SourceLocation& where) const;

 private:
  [[nodiscard]] bool has_own_tail(const LoopRelation& split) const;
  [[nodiscard]] Expr moved_value(const std::string& loop, const LoopValues& outer) const;
  [[nodiscard]] Expr position_in(const LoopRelation& split, const Expr& outer, const Expr& inner) const;

  const LoopNest* nest_;
  std::shared_ptr<const std::vector<NestAxis>> axes_;
  Tails tails_;
  std::map<std::string, Expr> inner_extents_;  ///< Of splits, once it is known whether this is their tail.
  std::map<std::string, Expr> values_;
  std::map<std::string, Expr> offsets_;  ///< Of the inner parts that run as pieces.
};

}  // namespace weft
