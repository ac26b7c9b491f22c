#pragma once
// How the definition and the variants of `block_dense` round their activations.

#include "weft/dsl/expr.h"

namespace weft::ops {

inline constexpr int greatest_step_count = 127;

/// The spacing to which a block is rounded whose greatest magnitude is `peak`.
inline Expr rounding_step(const Expr& peak) { return peak / greatest_step_count; }

/// The nearest count of such steps. Where the step is not finite it is 0, and the product is NaN through the
/// step.
inline Expr steps_in(const Expr& x, const Expr& step) {
  const Expr count = round(x / step);
  return select(abs(count) <= greatest_step_count, count, 0);
}

}  // namespace weft::ops
