#pragma once
// Operators that walk a tensor in order and carry something along. Each has the input "x".

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// Kind "cumsum": the running sum "y". An `exclusive` one leaves out the element itself.
Operator cumsum(const SymbolicType& x, int64_t axis, bool exclusive = false, bool reverse = false);

/// Likewise, the running product.
Operator cumprod(const SymbolicType& x, int64_t axis, bool exclusive = false, bool reverse = false);

/// The logarithm of the running sum of exponentials, none of which overflows.
Operator log_cumsum_exp(const SymbolicType& x, int64_t axis);

/// Kind "nonzero". Outputs "indices", i64[rank, elements], whose first "count" (i32[]) columns are the
/// positions of the elements that are not zero, in row-major order. The other columns are -1.
Operator nonzero(const SymbolicType& x);

}  // namespace weft::ops
