#pragma once
// Writes at positions that are data. A negative index counts from the end, and one that is out of range
// fails the run.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

// Each has the inputs "x", "indices" and "updates", and the output "y": a copy of "x" with the updates
// applied in row-major order.

/// How an update meets the value that is there. With `none` it takes that value's place.
enum class ScatterReduction : uint8_t { none, add, mul, min, max };

/// Kind "scatter_elements", the inverse of `gather_elements`. "updates" has the shape of `indices`.
Operator scatter_elements(const SymbolicType& x, const SymbolicType& indices, int64_t axis,
                          ScatterReduction reduction = ScatterReduction::none);

/// Kind "scatter_nd", the inverse of `gather_nd`. "updates" has the shape of `indices` without its last axis,
/// and then the axes of `x` that the indices leave open.
Operator scatter_nd(const SymbolicType& x, const SymbolicType& indices,
                    ScatterReduction reduction = ScatterReduction::none);

enum class CacheWrite : uint8_t {
  linear,    ///< Rows that do not fit fail the run.
  circular,  ///< They wrap around.
  last,      ///< As `linear`, and all later rows become zeros.
};

/// Kind "write_rows": "updates" has `count` positions along `axis`, and goes into "x" from the position that
/// "indices" has for each place along `batch_axis`. Those are i64, and do not count from the end.
Operator write_rows(const SymbolicType& x, const Dim& count, int64_t axis, int64_t batch_axis = 0,
                    CacheWrite mode = CacheWrite::linear);

}  // namespace weft::ops
