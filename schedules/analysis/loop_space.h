#pragma once
// A compute stage's expressions in terms of its present loops: which loops each depends on, and how each
// load steps through memory.

#include <bitset>
#include <unordered_map>

#include "weft/dsl/facts.h"
#include "weft/dsl/sizes.h"
#include "weft/runtime/limits.h"
#include "weft/schedules/scheduled_stage.h"

namespace weft {

/// By position in the nest.
using LoopSet = std::bitset<max_loops>;

class LoopSpace {
 public:
  explicit LoopSpace(const ScheduledStage& stage);

  /// A counter for each loop, outermost first. Together they also reach past the ends of split axes.
  [[nodiscard]] const std::vector<Axis>& loops() const { return loops_; }
  [[nodiscard]] const Facts& facts() const { return facts_; }
  /// The loops of more than one iteration.
  [[nodiscard]] LoopSet all() const;

  [[nodiscard]] Expr in_loops(const Expr& expr) const;
  /// The counter of a loop, in terms of the stage's axes.
  [[nodiscard]] const Expr& in_axes(size_t loop) const { return in_axes_[loop]; }

  LoopSet loops_used(const Expr& expr);

  /// By how many elements `load` typically moves with each iteration of `loop`. Infinite if data decides.
  double step(const Expr& load, size_t loop);

 private:
  int64_t offset_at(const Expr& load, size_t loop, int64_t counter);

  std::vector<Axis> loops_;
  Facts facts_;
  ir::Substitution axes_;
  std::vector<Expr> in_axes_;
  std::unordered_map<const ExprNode*, std::pair<Expr, LoopSet>> used_;
  std::map<std::pair<const ExprNode*, size_t>, double> steps_;
};

/// The product of the likely extents.
int64_t likely_count(const std::vector<Axis>& axes);

}  // namespace weft
