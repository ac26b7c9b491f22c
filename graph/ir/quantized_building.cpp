// Builds integer convolutions and products, with weights in the narrowest form that holds them.

#include "weft/graph/quantized_building.h"

#include <algorithm>

#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/quantized.h"

namespace weft {
namespace {

using ops::IntegerWeights;

// The largest weight, of either sign, that `IntegerWeights::seven_bits` allows.
constexpr int seven_bit_magnitude = 64;

// The least and greatest of a byte tensor: of its elements if they are at hand, else of its type.
std::pair<int, int> extremes(const Value& bytes) {
  const Node* node = bytes.node().get();
  while (node->is("reshape") || node->is("transpose")) node = node->inputs[0].node().get();
  if (!node->data || node->data->size() == 0) {
    return bytes.dtype() == u8 ? std::pair(0, UINT8_MAX) : std::pair(INT8_MIN, INT8_MAX);
  }
  const auto of = [](auto elements) {
    const auto [least, greatest] = std::ranges::minmax(elements);
    return std::pair<int, int>(least, greatest);
  };
  return bytes.dtype() == u8 ? of(node->data->values<uint8_t>()) : of(node->data->values<int8_t>());
}

Value less_zero(const QuantizedValues& x, DType type, const std::string& name) {
  const Operator op = ops::map("center", {x.values.type(), x.zero.type()},
                               [&](const ops::Elements& e) { return cast(type, e[0]) - cast(type, e[1]); });
  return call(op, {x.values, x.zero}, name, SourceLocation());
}

// The weights less their zero point, in the narrowest form that is proven to hold them.
std::pair<Value, IntegerWeights> narrowest_weights(const QuantizedValues& w, const std::string& name) {
  const auto [least, greatest] = extremes(w.values);
  const auto [least_zero, greatest_zero] = extremes(w.zero);
  const int low = least - greatest_zero;
  const int high = greatest - least_zero;
  IntegerWeights form = IntegerWeights::nine_bits;
  if (low >= INT8_MIN && high <= INT8_MAX) form = IntegerWeights::bytes;
  if (low >= -seven_bit_magnitude && high <= seven_bit_magnitude) form = IntegerWeights::seven_bits;
  const bool is_ready = w.values.dtype() == ops::dtype_of(form) && least_zero == 0 && greatest_zero == 0;
  return {is_ready ? w.values : less_zero(w, ops::dtype_of(form), name), form};
}

}  // namespace

bool is_byte(DType type) { return type == u8 || type == i8; }

bool has_one_element(const Value& value) {
  return value.type().is_fixed() && element_count(value.bound().shape) == 1;
}

Value centered(const QuantizedValues& x, const std::string& name) { return less_zero(x, i32, name); }

Value integer_convolution(ops::Conv2d conv, const QuantizedValues& x, const QuantizedValues& w,
                          const std::string& name) {
  conv.image.dtype = x.values.dtype();
  const auto [weights, form] = narrowest_weights(w, name);
  return call(ops::integer_conv2d(conv, form), {x.values, weights, reshaped(x.zero, {}, name)}, name,
              SourceLocation());
}

Value integer_product(const QuantizedValues& x, const QuantizedValues& w, bool transposed_w,
                      const std::string& name) {
  const auto [weights, form] = narrowest_weights(w, name);
  return call(ops::integer_dense(x.values.type(), weights.bound().shape, transposed_w, form),
              {x.values, weights, reshaped(x.zero, {}, name)}, name, SourceLocation());
}

Value requantized(const Value& x, const Value& offset, const Value& factor, const Value& zero,
                  const std::string& name) {
  return call(ops::requantize(x.type(), offset.type(), factor.type(), zero.type()), {x, offset, factor, zero},
              name, SourceLocation());
}

}  // namespace weft
