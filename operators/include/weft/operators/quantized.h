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

/// A matrix whose rows are cut into blocks. An element is `(code - zero) * scale`, with its block's scale and
/// zero point. The inputs are "w", u8[rows, blocks, bytes], in whose bytes the low bits come first; "scales",
/// [rows, blocks]; and "zeros" of the same shape, if it has any.
struct BlockMatrix {
  int64_t rows = 0, depth = 0;
  int64_t block = 32;  ///< A power of two, of at least 16.
  int64_t bits = 4;    ///< 2, 4 or 8.
  DType scales = f32;
  std::optional<DType> zeros = {};  ///< u8 or a float. Without, each is half the range of the codes.

  [[nodiscard]] int64_t blocks() const { return (depth + block - 1) / block; }
  /// That of an operator that `block_dense` or `block_dequantize` made.
  static BlockMatrix of(const Operator& op);
};

/// Kind "block_dense": the product of the f32 "x", (..., depth), with the transpose of `w`. With `rounds_x`,
/// each block of "x" is first rounded to multiples of a 127th of its greatest magnitude, so that the sums can
/// be of integers.
Operator block_dense(const SymbolicType& x, const BlockMatrix& w, bool rounds_x = false);

/// Kind "block_dequantize": all of `w`, in f32.
Operator block_dequantize(const BlockMatrix& w);

/// Kind "block_rows": the rows of `w` that the first input, "indices", picks, in f32.
Operator block_rows(const SymbolicType& indices, const BlockMatrix& w);

}  // namespace weft::ops
