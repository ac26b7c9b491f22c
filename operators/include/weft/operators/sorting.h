#pragma once
// Ordering along an axis. Equal elements keep their order, in either direction. NaN is the greatest value.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

enum class Direction : uint8_t { ascending, descending };

/// Kind "sort". Input "x", output "values".
Operator sort(const SymbolicType& x, int64_t axis = -1, Direction direction = Direction::ascending);

/// Kind "argsort". Input "x", output "indices" of i64.
Operator argsort(const SymbolicType& x, int64_t axis = -1, Direction direction = Direction::ascending);

/// Kind "top_k": the first `k` of both, as in ONNX's TopK. Outputs "values" and "indices". If `k` is a named
/// size that `x` lacks, a second input of shape (k, 0) binds it.
Operator top_k(const SymbolicType& x, const Dim& k, int64_t axis = -1,
               Direction direction = Direction::descending);

/// Finds the different rows of the matrix "x", in ascending order or else as they first occur. The outputs
/// are i64: the "first" place of each, which one each row is ("inverse"), and their "counts". Of the first
/// and the last, only "count" (i32[]) elements are used.
Operator unique_rows(const SymbolicType& x, bool sorted = true);

}  // namespace weft::ops
