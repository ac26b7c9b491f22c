#pragma once
// Operators on quantized tensors, where a quantized value `q` stands for `(q - zero) * scale`. Scales and
// zero points broadcast as in NumPy.

#include "weft/operators/conv.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// Kind "quantize": `round(x / scale) + zero`, with halves to even, saturated to the type of `zero`.
Operator quantize(const SymbolicType& x, const SymbolicType& scale, const SymbolicType& zero);

/// Kind "dequantize": `(x - zero) * scale`.
Operator dequantize(const SymbolicType& x, const SymbolicType& scale, const SymbolicType& zero);

/// Kind "requantize": the integers `x` as `round((x + offset) * factor) + zero`, saturated to the type of
/// `zero`. `offset` and `factor` are floats.
Operator requantize(const SymbolicType& x, const SymbolicType& offset, const SymbolicType& factor,
                    const SymbolicType& zero);

/// Kind "weighted_sum": `a * a_weight + b * b_weight`, in i32.
Operator weighted_sum(const SymbolicType& a, int32_t a_weight, const SymbolicType& b, int32_t b_weight);

/// Kind "choose_quantization": the rank-0 "scale" and u8 "zero" whose quantized values span 0 and all of `x`.
Operator choose_quantization(const SymbolicType& x);

/// The weights of an integer product. Their zero point is 0.
enum class IntegerWeights : uint8_t {
  seven_bits,  ///< i8, clamped to [-64, 64]: then two products with bytes add up within 16 bits.
  bytes,       ///< i8
  nine_bits,   ///< i16, clamped to [-255, 255], which holds any byte less its zero point.
};

DType dtype_of(IntegerWeights weights);
/// Those of an operator that `integer_conv2d` or `integer_dense` made.
IntegerWeights integer_weights(const Operator& op);

/// Kind "integer_conv2d": the convolution of `x - zero` with `w`, in i32. The image "x" is u8 or i8, and
/// "zero" is one such number.
Operator integer_conv2d(const Conv2d& conv, IntegerWeights weights = IntegerWeights::bytes);
/// The parameters of an operator that `integer_conv2d` made.
Conv2d integer_conv2d_of(const Operator& op);

/// Kind "integer_dense": likewise for `dense`.
Operator integer_dense(const SymbolicType& x, const Shape& w, bool transposed_w = false,
                       IntegerWeights weights = IntegerWeights::bytes);

}  // namespace weft::ops
