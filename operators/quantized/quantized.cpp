// Defines the conversions to and from quantized values, and the integer products.

#include "weft/operators/quantized.h"

#include <algorithm>
#include <array>

#include "weft/dsl/compose.h"
#include "weft/dsl/integer_math.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/authoring/quantized_parts.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/matmul.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

constexpr std::array<const char*, 3> weight_names = {"seven_bits", "bytes", "nine_bits"};

void require_quantized_type(const std::string& kind, const SymbolicType& zero) {
  if (!is_integer(zero.dtype) || size_in_bytes(zero.dtype) > 2) {
    fail("{} gives integers of 8 or 16 bits, so its zero point cannot be {}", kind, to_string(zero));
  }
}

void require_bytes(const std::string& kind, const SymbolicType& x) {
  if (x.dtype != u8 && x.dtype != i8) fail("{} takes u8 or i8, not {}", kind, to_string(x));
}

// The float operator's definition, on the input less its zero point.
Operator in_integers(const std::string& kind, const Operator& on_i32, DType x_type, IntegerWeights weights) {
  const Tensor x = input("x", x_type, on_i32.inputs()[0].shape());
  const Tensor w = input("w", dtype_of(weights), on_i32.inputs()[1].shape());
  const Tensor zero = input("zero", x_type, {});
  const std::vector<Axis> in_x = axes_for(x.shape());
  const std::vector<Axis> in_w = axes_for(w.shape());
  const Tensor centered = compute("centered", in_x, cast(i32, x(in_x)) - cast(i32, zero()));
  const Tensor wide = compute("wide", in_w, cast(i32, weight_value(w(in_w), weights)));
  return define(kind, {x, w, zero}, instantiate(on_i32, {centered, wide}),
                on_i32.attributes().with("weights", weight_names.at(static_cast<size_t>(weights))));
}

}  // namespace

Operator quantize(const SymbolicType& x, const SymbolicType& scale, const SymbolicType& zero) {
  require_float("quantize", scale);
  require_quantized_type("quantize", zero);
  return map("quantize", {x, scale, zero},
             [&](const Elements& e) { return round_and_saturate(cast(scale.dtype, e[0]) / e[1], e[2]); });
}

Operator dequantize(const SymbolicType& x, const SymbolicType& scale, const SymbolicType& zero) {
  require_float("dequantize", scale);
  if (!is_integer(x.dtype) || size_in_bytes(x.dtype) > 4 || x.dtype == u32 || zero.dtype != x.dtype) {
    fail("dequantize takes integers that fit in i32 and a zero point of their type, not {} and {}",
         to_string(x), to_string(zero));
  }
  return map("dequantize", {x, scale, zero},
             [&](const Elements& e) { return cast(scale.dtype, cast(i32, e[0]) - cast(i32, e[2])) * e[1]; });
}

// A sum and then a product leave nothing for a fused multiply-add, so every target rounds alike.
Operator requantize(const SymbolicType& x, const SymbolicType& offset, const SymbolicType& factor,
                    const SymbolicType& zero) {
  require_float("requantize", factor);
  require_quantized_type("requantize", zero);
  return map("requantize", {x, offset, factor, zero}, [&](const Elements& e) {
    return round_and_saturate((cast(factor.dtype, e[0]) + e[1]) * e[2], e[3]);
  });
}

Operator weighted_sum(const SymbolicType& a, int32_t a_weight, const SymbolicType& b, int32_t b_weight) {
  return map("weighted_sum", {a, b},
             [&](const Elements& e) { return cast(i32, e[0]) * a_weight + cast(i32, e[1]) * b_weight; },
             {{"weights", std::vector<int64_t>{a_weight, b_weight}}});
}

Operator choose_quantization(const SymbolicType& x) {
  require_float("choose_quantization", x);
  const Tensor source = declare("x", x);
  const std::vector<Axis> all = axes_for(x.shape, "r");
  // Both extremes are integer maxima of the floats' bits. The signed maximum is the greatest positive float,
  // and the unsigned maximum is the most negative one. An integer maximum takes one quick instruction, where
  // a float maximum that keeps NaN takes four.
  const auto extreme = [&](const char* name, DType bits) {
    if (all.empty()) return source();
    return reinterpret(x.dtype, compute(name, {}, max_over(reinterpret(bits, source(all)), all))());
  };
  const Expr least = min(extreme("least", x.dtype == f32 ? u32 : u64), 0);
  const Expr greatest = max(extreme("greatest", x.dtype == f32 ? i32 : i64), 0);
  const Tensor scale = compute("scale", {}, select(greatest == least, 1, (greatest - least) / UINT8_MAX));
  const Tensor zero = compute("zero", {}, round_and_saturate(-least / scale(), constant(u8, 0)));
  return define("choose_quantization", source, {scale, zero});
}

DType dtype_of(IntegerWeights weights) { return weights == IntegerWeights::nine_bits ? i16 : i8; }

Expr weight_value(const Expr& stored, IntegerWeights weights) {
  if (weights == IntegerWeights::bytes) return stored;
  const int largest = weights == IntegerWeights::seven_bits ? 64 : 255;
  return clamp(stored, -largest, largest);
}

IntegerWeights integer_weights(const Operator& op) {
  const auto* found = std::ranges::find(weight_names, op.attributes().text("weights", ""));
  if (found == weight_names.end()) fail("operator '{}' is not an integer product", op.name());
  return static_cast<IntegerWeights>(found - weight_names.begin());
}

Operator integer_conv2d(const Conv2d& conv, IntegerWeights weights) {
  require_bytes("integer_conv2d", conv.image);
  Conv2d wide = conv;
  wide.image.dtype = i32;
  return in_integers("integer_conv2d", conv2d(wide), conv.image.dtype, weights);
}

Conv2d integer_conv2d_of(const Operator& op) {
  if (op.kind() != "integer_conv2d") fail("operator '{}' is not an integer_conv2d", op.name());
  return Conv2d::of(op.with_kind("conv2d", op.attributes()));
}

Operator integer_dense(const SymbolicType& x, const Shape& w, bool transposed_w, IntegerWeights weights) {
  require_bytes("integer_dense", x);
  return in_integers("integer_dense", dense({i32, x.shape}, w, transposed_w), x.dtype, weights);
}

}  // namespace weft::ops
