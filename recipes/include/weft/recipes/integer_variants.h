#pragma once
// Variants of the integer products that take packed weights, as in variants.h. Each first converts its
// input in the stage "staged", which also pads it.

#include "weft/operators/quantized.h"
#include "weft/recipes/variants.h"

namespace weft::ops {

/// How operands are stored for a dot-product instruction.
struct IntegerPacking {
  /// In i16 the zero point is already subtracted. With u8 or i8 it is not, and the stage "excess" (c) holds
  /// what it adds to each sum.
  DType activations = i16;
  DType weights = i16;
  int steps = 2;  ///< The products that one lane adds at once: the extent of "j". Bytes need 4.
  int panel = 16;
};

/// Stages: "staged" (row, c) and "sum" (row, c; k, j).
PackedVariant integer_dense_packed(const Operator& dense, const IntegerPacking& packing);

/// Stages: "staged" (n, h, w, c), or (n, pixel, c) for 1x1 weights, and "sum" (n, pixel, group, c; kh, kw, k,
/// j).
PackedVariant integer_conv2d_direct(const Operator& conv, const IntegerPacking& packing);

/// For one filter a channel. Stages: "staged" (n, h, w, c) and "sum" (n, h, w, c; kh, kw).
PackedVariant integer_conv2d_depthwise(const Operator& conv);

/// Whether the convolution suits `conv2d_winograd`, and no step of that can overflow.
bool suits_integer_winograd(const Operator& conv);

/// Exact, with 4 products in place of 9, on i16 operands. The stages after "staged" are those of
/// `conv2d_winograd` with a tile of 2, and "sum" also has the axis "j" of extent `steps`.
PackedVariant integer_conv2d_winograd(const Operator& conv, int steps, int panel);

}  // namespace weft::ops
