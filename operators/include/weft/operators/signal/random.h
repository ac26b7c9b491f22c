#pragma once
// Random numbers, each of which depends only on a key, a count of draws and its own position. So no schedule
// and no number of threads changes them.

#include <array>

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

using Words = std::array<Expr, 2>;  ///< Of u32.

/// Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".
Words random_words(const Words& key, const Words& counter);

// Each has the inputs "key", u32[2], and "draw", i64[], and the output "y". A last input binds each named
// size.

/// From 0 to below 1.
Operator random_uniform(const SymbolicType& y);
/// With mean 0 and variance 1.
Operator random_normal(const SymbolicType& y);

}  // namespace weft::ops
