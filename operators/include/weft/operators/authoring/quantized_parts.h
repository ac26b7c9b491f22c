#pragma once
// How every form of the integer products reads its weights and pixels.

#include <array>

#include "weft/operators/quantized.h"

namespace weft::ops {

/// A stored weight, clamped to the range of `weights`.
Expr weight_value(const Expr& stored, IntegerWeights weights);

/// An element of the padded image of `op`, an `integer_conv2d`, as `type`. A byte keeps its zero point, and
/// any wider type has it subtracted. Where `exists` is false, the element counts as padding.
Expr staged_pixel(const Operator& op, DType type, const std::array<Expr, 4>& nhwc, Expr exists = true);

}  // namespace weft::ops
