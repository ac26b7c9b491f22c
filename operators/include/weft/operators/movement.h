#pragma once
// Operators that move elements and compute nothing. Each has the input "x" and the output "y".

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

// Where an argument has a named size that the input lacks, the operator gets a last input of type
// bool[size, 0], which holds nothing and binds that size. Its name is "size" and its position, as in "size1".

/// Kind "reshape". In a graph it costs nothing.
Operator reshape(const SymbolicType& x, const std::vector<Dim>& shape);

/// Kind "transpose": axis `i` of the result is axis `order[i]` of `x`.
Operator transpose(const SymbolicType& x, const std::vector<int64_t>& order);

/// The elements `start`, `start + step`, ... of one axis.
struct Stride {
  Expr start = 0;
  Dim count = 0;
  int64_t step = 1;
};

/// Kind "slice", with a `Stride` for each axis.
Operator slice(const SymbolicType& x, const std::vector<Stride>& strides);

/// Kind "concat". Inputs are named as by `map`.
Operator concat(const std::vector<SymbolicType>& parts, int64_t axis);

enum class PadMode : uint8_t { constant, edge, reflect, wrap };

/// Kind "pad", with an amount for each axis; a negative one crops. With `PadMode::constant`, the rank-0 input
/// "value" follows "x".
Operator pad(const SymbolicType& x, const std::vector<int64_t>& before, const std::vector<int64_t>& after,
             PadMode mode = PadMode::constant);

/// The same with amounts that may have named sizes. Unless all are constants, it has no kind.
Operator pad_by(const SymbolicType& x, const std::vector<Expr>& before, const std::vector<Expr>& after,
                PadMode mode = PadMode::constant);

/// Kind "broadcast": `x` and `shape` broadcast against each other.
Operator broadcast(const SymbolicType& x, const std::vector<Dim>& shape);

/// Kind "repeat": `x`, as a whole, that many times along each axis. Unless all the counts are constants,
/// it has no kind.
Operator repeat(const SymbolicType& x, const Extents& repeats);

/// Kind "triangle": zeros below (`upper`) or above the diagonal that the rank-0 i64 input "k" gives.
Operator triangle(const SymbolicType& x, bool upper);

/// Kind "shape_of": the extents of `x`, as i64.
Operator shape_of(const SymbolicType& x);

/// Kind "range": `count` elements from the rank-0 input "start", each the rank-0 input "step" further.
Operator range(DType dtype, const Dim& count);

}  // namespace weft::ops
