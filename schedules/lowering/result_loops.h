#pragma once
// The nests over a reduction's results, before and after its steps.

#include "lowering/loop_builder.h"
#include "weft/schedules/scheduled_stage.h"

namespace weft {

class ResultLoops {
 public:
  using Leaf = std::function<Stmt(const NestPoint&)>;

  /// The loops of `stage` from `depth` on that do not reduce.
  ResultLoops(const ScheduledStage& stage, size_t depth);

  /// Where lanes lie apart in the stage's buffer, moves a short loop that runs along the buffer innermost.
  /// The generator then transposes the totals in registers.
  void order_for_storing();

  /// Makes the outermost loop of a large tile serial, if its finish is long enough to hide a trip through
  /// memory. Says whether it did.
  bool roll_for_finishing();

  [[nodiscard]] Stmt build(const NestPoint& at, const Leaf& leaf) const;
  /// Asks for the cache lines of the results ahead of a long reduction, if each lane stores to a line of its
  /// own. `element` gives a load of the result at a point.
  [[nodiscard]] Stmt prefetch(const NestPoint& at,
                              const std::function<Expr(const NestPoint&)>& element) const;

 private:
  const ScheduledStage& stage_;
  std::vector<Loop> loops_;
  bool has_line_for_each_lane_ = false;
};

}  // namespace weft
