#pragma once
// Reductions of the input "x". The output "y" keeps a 1 in place of each reduced axis. A sum that may have
// over 4,096 f32 is taken in f64, here and in the normalizations.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

// Kinds "reduce_sum" and so on.
Operator reduce_sum(const SymbolicType& x, const std::vector<int64_t>& axes);
/// The mean of no elements is 0, as in ONNX Runtime.
Operator reduce_mean(const SymbolicType& x, const std::vector<int64_t>& axes);
Operator reduce_product(const SymbolicType& x, const std::vector<int64_t>& axes);
Operator reduce_min(const SymbolicType& x, const std::vector<int64_t>& axes);
Operator reduce_max(const SymbolicType& x, const std::vector<int64_t>& axes);

// Kinds "argmin" and "argmax": the i64 position of the first extreme element, or of the last.
Operator argmin(const SymbolicType& x, int64_t axis, bool last = false);
Operator argmax(const SymbolicType& x, int64_t axis, bool last = false);

/// Kind "einsum": NumPy's, with "..." and an implicit output. Inputs are named as by `map`.
Operator einsum(const std::string& equation, const std::vector<SymbolicType>& operands);

}  // namespace weft::ops
