#pragma once
// Convolutions over any number of spatial axes, channels first. Inputs "x" and "w", output "y".

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"
#include "weft/operators/window.h"

namespace weft::ops {

struct ConvNd {
  SymbolicType image;
  Shape weights;
  Window window = {};
  int64_t groups = 1;
};

/// Kind "conv_nd". Weights are (outputs, inputs / groups, ...). For two spatial axes `conv2d` is faster.
Operator conv_nd(const ConvNd& conv);

/// Kind "conv_transpose". Weights are (inputs, outputs / groups, ...). Pads crop the result, and negative
/// ones extend it.
Operator conv_transpose(const ConvNd& conv);

}  // namespace weft::ops
