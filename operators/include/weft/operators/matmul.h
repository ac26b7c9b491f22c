#pragma once
// Matrix products: with a matrix of weights, and batched.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// Kind "dense": `x` (..., k) times the matrix `w` (k, n), or (n, k) if transposed, gives "y" (..., n). Its
/// plan packs `w`, so this is the product to use with weights.
Operator dense(const SymbolicType& x, const Extents& w, bool transposed_w = false);

/// Kind "matmul": `a` (..., m, k) times `b` (..., k, n) gives "y" (..., m, n); the leading axes broadcast.
Operator matmul(const SymbolicType& a, const Extents& b);

/// "y" (...) has the determinant of each matrix in "x" (..., n, n).
Operator determinant(const SymbolicType& x);

}  // namespace weft::ops
