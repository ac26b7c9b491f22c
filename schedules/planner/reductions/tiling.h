#pragma once
// Chooses which loops of a reduction make its register tile, and which operands are packed for it.

#include "planner/stage_view.h"
#include "weft/dsl/intrinsic.h"
#include "weft/schedules/register_tile.h"

namespace weft::planner {

/// An operand that is read from a copy.
struct PackedOperand {
  Expr load;
  Expr operand;
};

/// Lanes run along the columns, and each step is an outer product. Or they run along the reduction, and each
/// result is a dot product.
struct Tiling {
  Run rows, columns;
  Run lanes;  ///< For dot products.
  TileLimits limits;
  RegisterTile tile;
  std::vector<PackedOperand> packed;  ///< As the kernel runs.
  const Intrinsic* intrinsic = nullptr;
  double cycles = 0;
};

/// The loops whose iterations pass a test such as `(t - k) % 2 == 0` in turn. Only outside a tile can they
/// skip.
LoopSet alternating_loops(StageView& view);

/// The fastest by estimate, under the knobs "form", "tile_rows" and "tile_vectors". The loads in `hoisted`
/// are packed ahead in whatever order suits.
Tiling choose_tiling(Draft& draft, StageView& view, const Scope& scope, const std::vector<Expr>& hoisted);

}  // namespace weft::planner
