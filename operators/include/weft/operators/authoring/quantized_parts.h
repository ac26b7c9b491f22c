#pragma once
// What the forms of the integer products share.

#include <array>

#include "weft/operators/quantized.h"

namespace weft::ops {

/// What a stored weight counts as.
Expr weight_value(const Expr& stored, IntegerWeights weights);

/// What the `integer_conv2d` sees at a place in its padded image, as `type`: a byte keeps its zero point, and
/// any wider type has it taken off. Where `exists` does not hold, that is padding too.
Expr staged_pixel(const Operator& op, DType type, const std::array<Expr, 4>& nhwc, Expr exists = true);

}  // namespace weft::ops
