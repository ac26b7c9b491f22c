#pragma once
// Checks the buffers of a call against an operator, and binds its named sizes.

#include "weft/dsl/operator.h"

namespace weft {

/// What the types of its inputs fix about one call of an operator.
struct Binding {
  std::vector<int32_t> sizes;  ///< In the order of `Operator::sizes`.
  std::vector<TensorType> outputs;
};

/// Refuses a wrong count, type, rank or shape, naming the operator and the input.
Binding bind_inputs(const Operator& op, const std::vector<TensorType>& inputs);
Binding bind_inputs(const Operator& op, const std::vector<Buffer>& inputs);

/// Whether the two have a byte in common.
bool overlap(const Buffer& a, const Buffer& b);

/// Also checks the outputs, and that none overlaps another buffer, unless it is the input that it updates.
Binding bind_arguments(const Operator& op, const std::vector<Buffer>& inputs,
                       const std::vector<Buffer>& outputs);

}  // namespace weft
