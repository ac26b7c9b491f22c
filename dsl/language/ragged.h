#pragma once
// Reductions whose extents depend on other axes or on data.

#include "weft/dsl/stage.h"

namespace weft {

/// Whether `extent` may differ between the elements of a stage.
bool is_varying_extent(const Expr& extent);

/// `stage` with each such reduction axis run to a fixed bound, and the steps beyond its extent skipped.
Stage with_bounded_reduction(Stage stage);

}  // namespace weft
