#pragma once
// Writes at positions that are data. Each has the inputs "x", "indices" and "updates", and the output "y": a
// copy of "x" with the updates applied in row-major order. A negative index counts from the end, and one that
// is out of range fails the run.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// How an update meets the value that is there.
enum class Combine : uint8_t { replace, add, multiply, min, max };

/// From ONNX's spelling: "none", "add", "mul", "min" or "max".
Combine parse_combine(const std::string& name);

/// Kind "scatter_elements", the inverse of `gather_elements`. "updates" has the shape of `indices`.
Operator scatter_elements(const SymbolicType& x, const SymbolicType& indices, int64_t axis,
                          Combine combine = Combine::replace);

/// Kind "scatter_nd", the inverse of `gather_nd`. "updates" has the shape of `indices` without its last axis,
/// and then the axes of `x` that the indices leave open.
Operator scatter_nd(const SymbolicType& x, const SymbolicType& indices, Combine combine = Combine::replace);

}  // namespace weft::ops
