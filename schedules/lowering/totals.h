#pragma once
// Buffers for a reduction's totals while its loops run, and the statements that fill, merge and empty them.

#include "lowering/loop_builder.h"
#include "weft/schedules/scheduled_stage.h"

namespace weft {

/// Stores each of `values` to the element that a load of `targets` addresses. All are worked out first.
Stmt store_together(const std::vector<Expr>& targets, const std::vector<Expr>& values,
                    const SourceLocation& where);

/// Whether the reducer's start is known to be an identity, so that reducing with it changes nothing.
bool has_neutral_start(const Reducer& reducer);

/// Tells totals that differ from the start, since reducing two starts may give NaN. Undefined if the
/// reducer's start is known to be harmless.
Expr differs_from_start(const Reducer& reducer, const std::vector<Expr>& totals);

/// The reduction of two sets of totals.
std::vector<Expr> merged(const Reducer& reducer, const std::vector<Expr>& a, const std::vector<Expr>& b);

using TotalsUse = std::function<Stmt(const std::vector<Expr>& totals)>;

/// `use` of the reduction of the totals in so many lanes. `name` is for the buffers on the way.
Stmt reduce_lanes(const Reducer& reducer, const std::string& name,
                  const std::function<std::vector<Expr>(const Expr& lane)>& in_lane, int64_t lanes,
                  const TotalsUse& use);

/// Holds a total for each iteration of the loops over results inside one reduction loop. If the reduction is
/// vectorized, each of those has a total for each lane.
class Accumulator {
 public:
  Accumulator(const ScheduledStage& stage, size_t depth, const NestPoint& at);

  /// Another of the same shape, which may be indexed by serial loops.
  [[nodiscard]] Accumulator copy_in_memory() const;

  [[nodiscard]] bool is_in_registers() const { return memory_ == Memory::registers; }
  [[nodiscard]] bool has_lanes() const { return !lane_loop_.empty(); }

  /// The totals that the step at `at` updates.
  [[nodiscard]] std::vector<Expr> totals(const NestPoint& at) const;
  // These are for a point inside the loops over results alone.
  [[nodiscard]] Stmt fill(const NestPoint& at, const std::vector<Expr>& values) const;
  [[nodiscard]] Stmt empty(const NestPoint& at, const TotalsUse& use) const;

  [[nodiscard]] Stmt allocated(Stmt body) const;

 private:
  [[nodiscard]] std::vector<Expr> elements(const NestPoint& at, const Expr& lane) const;

  const Stage& stage_;
  LoopValues outside_;
  std::vector<std::string> loops_;
  std::string lane_loop_;
  int64_t lanes_ = 1;
  std::vector<Tensor> buffers_;
  Memory memory_ = Memory::registers;
};

}  // namespace weft
