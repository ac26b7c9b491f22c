#pragma once
// ONNX's float16 and bfloat16, whose values Weft holds in f32.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft {

bool is_half_precision(int64_t element_type);

/// The greatest finite value of a half-precision type.
double largest_half(int64_t element_type);

inline constexpr const char* half_rounding_kind = "round_to_half";

/// Gives, in f32, the value of that type which is nearest to each element, or an infinity.
Operator round_to_half(const SymbolicType& x, int64_t element_type);

}  // namespace weft
