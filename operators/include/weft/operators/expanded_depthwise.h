#pragma once
// A 1x1 convolution, an activation and a depthwise convolution as one operator, all channels last.

#include "weft/operators/conv.h"

namespace weft::ops {

/// Kind "expanded_depthwise". `activation` is elementwise in its first input, which is the result of
/// `expand`. The inputs are "x", the weights "w" and "taps", and then the activation's others.
Operator expanded_depthwise(const Conv2d& expand, const Operator& activation, const Conv2d& depthwise);

/// The two convolutions of such an operator.
Conv2d expansion_of(const Operator& op);
Conv2d depthwise_of(const Operator& op);

}  // namespace weft::ops
