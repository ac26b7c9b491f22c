#pragma once
// Orders, fuses and unrolls the loops of a reduction's steps.

#include "planner/reductions/tiling.h"

namespace weft::planner {

struct StepLoops {
  std::vector<NamedLoop> loops;  ///< Outside the tile, outermost first.
  size_t unrolled = 0;           ///< How many of the last ones are unrolled whole.
  Names inside = {};  ///< What goes inside the tile: the lanes of a dot product, or an intrinsic's steps.
  bool may_be_blocked = false;  ///< Whether the first loop can be cut into blocks for the cache.
};

/// Expects the steps to be the stage's last loops, and leaves them so.
StepLoops arrange_steps(Draft& draft, StageView& view, const Tiling& tiling,
                        const std::vector<Expr>& packed_loads);

/// Comes after packing, so that a copy has no axis for the unrolling.
void unroll_steps(Draft& draft, StageView& view, const Tiling& tiling, const StepLoops& steps);

}  // namespace weft::planner
