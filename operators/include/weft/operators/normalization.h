#pragma once
// Normalizations and softmax. Each has the input "x" and the output "y", of one float type and shape.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// Kind "batch_norm", for inference. The inputs "scale", "bias", "mean" and "variance" run along `axis`.
Operator batch_norm(const SymbolicType& x, double epsilon = 1e-5, int64_t axis = 1);

/// Kind "standardize": mean 0 and variance 1 over `axes`. Layer, instance and group norm are this and a scale
/// and bias, which fuse with it.
Operator standardize(const SymbolicType& x, const std::vector<int64_t>& axes, double epsilon = 1e-5);

/// Kind "rms_norm": `x` over its root mean square along `axes`.
Operator rms_norm(const SymbolicType& x, const std::vector<int64_t>& axes, double epsilon = 1e-5);

/// Kind "softmax", over all of `axes` together.
Operator softmax(const SymbolicType& x, const std::vector<int64_t>& axes = {-1});
/// Kind "log_softmax".
Operator log_softmax(const SymbolicType& x, const std::vector<int64_t>& axes = {-1});

/// Kind "local_response_norm": x / (bias + alpha * mean square of `size` channels) ^ beta, along axis 1.
Operator local_response_norm(const SymbolicType& x, int64_t size, double alpha, double beta, double bias);

}  // namespace weft::ops
