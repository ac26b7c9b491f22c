#pragma once
// Reads at positions that are data. Each has the inputs "x" and "indices" and the output "y". A negative
// index counts from the end, and one that is out of range fails the run.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// Kind "gather": the axes of `indices` take the place of `axis`, as in NumPy's `take`.
Operator gather(const SymbolicType& x, const SymbolicType& indices, int64_t axis);

/// Kind "gather_elements": has the shape of `indices`, as in NumPy's `take_along_axis`.
Operator gather_elements(const SymbolicType& x, const SymbolicType& indices, int64_t axis);

/// Kind "gather_nd": the last axis of `indices` holds positions along the axes of `x` that follow the
/// `batch_axes` which both share.
Operator gather_nd(const SymbolicType& x, const SymbolicType& indices, int64_t batch_axes = 0);

}  // namespace weft::ops
