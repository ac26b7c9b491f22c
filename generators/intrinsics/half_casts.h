#pragma once
// Casts to and from f16 and bf16, as arithmetic on bits.

#include "weft/dsl/ir.h"

namespace weft {

/// `node`, spelled out if it is such a cast. With `keeps_f16`, casts between f16 and f32 are left to the
/// hardware.
Expr expand_half_cast(const Expr& node, bool keeps_f16);

uint16_t bits_of_half(const Expr& constant);

}  // namespace weft
