// Converts the operators that quantize and dequantize, and products and convolutions of bytes.

#include "weft/operators/quantized.h"

#include "converters/converters.h"
#include "reader/element_types.h"
#include "weft/graph/building.h"
#include "weft/graph/quantized_building.h"
#include "weft/operators/conv_nd.h"
#include "weft/operators/gather.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

// A scale or zero point of `x`, shaped to broadcast: it is one number, or one for each place along `axis`.
Value along(Call c, const Value& parameter, const Value& x, int64_t axis) {
  if (has_one_element(parameter)) return scalar(c, parameter);
  const size_t place = resolve_axis(axis, x.rank());
  if (parameter.rank() != 1 || parameter.extents()[0].as_integer() != x.extents()[place].as_integer()) {
    fail("a scale or zero point needs one element, or one for each place along axis {} of {}, unlike {}",
         place, type_text(x), type_text(parameter));
  }
  return along_axis(parameter, place, x.rank(), c.name());
}

// Also allows one for each block of places.
Value as_declared(Call c, const Value& parameter) {
  const Value& x = c.input(0);
  const int64_t axis = c.attributes().integer("axis", 1);
  const int64_t block = c.attributes().integer("block_size", 0);
  if (block < 0) fail("'block_size' cannot be {}", block);
  if (block == 0 || has_one_element(parameter)) return along(c, parameter, x, axis);

  return for_each_place(c, parameter, resolve_axis(axis, x.rank()), block);
}

Value zero_point(Call c, size_t input, DType type) {
  if (!c.has_input(input)) return number(type, 0);
  if (c.input(input).dtype() != type) {
    fail("the zero point of {} values cannot be {}", to_string(type), type_text(c.input(input)));
  }
  return c.input(input);
}

Value single(Call c, const Value& parameter) {
  if (!has_one_element(parameter)) {
    fail("its input and output take one scale and one zero point each, unlike {}", type_text(parameter));
  }
  return scalar(c, parameter);
}

QuantizedValues bytes(Call c, size_t input, size_t zero) {
  const Value& x = c.input(input);
  if (!is_byte(x.dtype())) fail("input {} must be u8 or i8, but is {}", input, type_text(x));
  return {x, zero_point(c, zero, x.dtype())};
}

Value quantized(Call c, const Value& x, const Value& scale, const Value& zero) {
  return c.apply(ops::quantize(x.type(), scale.type(), zero.type()), {x, scale, zero});
}

Values quantize_linear(Call c) {
  const int64_t declared = c.attributes().integer("output_dtype", 0);
  DType type = c.has_input(2) ? c.input(2).dtype() : u8;
  if (declared != 0) type = onnx_dtype(declared);
  return quantized(c, c.input(0), as_declared(c, c.input(1)), as_declared(c, zero_point(c, 2, type)));
}

Values dequantize_linear(Call c) {
  const Value& x = c.input(0);
  const int64_t block = c.attributes().integer("block_size", 0);
  const Value zero = zero_point(c, 2, x.dtype());
  Value y;
  if (block > 0 && !has_one_element(c.input(1))) {
    y = dequantized_in_blocks(c, c.input(1), c.has_input(2) ? zero : Value(),
                              resolve_axis(c.attributes().integer("axis", 1), x.rank()), block);
  } else {
    const std::vector<Value> inputs = {x, as_declared(c, c.input(1)), as_declared(c, zero)};
    y = c.apply(ops::dequantize(x.type(), inputs[1].type(), inputs[2].type()), inputs);
  }
  const int64_t declared = c.attributes().integer("output_dtype", 0);
  return declared == 0 ? y : c.cast(y, declared);
}

Values dynamic_quantize_linear(Call c) {
  const Value& x = c.input(0);
  const Values chosen = c.apply(ops::choose_quantization(x.type()), {x});
  return {quantized(c, x, chosen[0], chosen[1]), chosen[0], chosen[1]};
}

// A parameter of a product's left side is for each row, and of its right side for each column.
Value of_rows(Call c, const Value& parameter, const Value& a) {
  return parameter.rank() > 1 && !has_one_element(parameter) ? parameter : along(c, parameter, a, -2);
}

Value of_columns(Call c, const Value& parameter, const Value& b) {
  return parameter.rank() > 1 && !has_one_element(parameter) ? parameter : along(c, parameter, b, -1);
}

Value product_of_bytes(Call c, QuantizedValues a, QuantizedValues b) {
  a.zero = of_rows(c, a.zero, a.values);
  b.zero = of_columns(c, b.zero, b.values);
  const bool is_dense = a.values.rank() > 0 && b.values.rank() == 2 && a.zero.rank() == 0 &&
                        b.zero.rank() <= 2 && b.values.type().is_fixed();
  if (is_dense) return integer_product(a, b, false, c.name());
  return matrix_product(c, centered(a, c.name()), centered(b, c.name()));
}

Value convolution_of_bytes(Call c, QuantizedValues x, QuantizedValues w) {
  const ops::Slides slides = convolution_window(c, w.values);
  const int64_t groups = c.attributes().integer("group", 1);
  x.zero = single(c, x.zero);
  if (slides.size() == 1) {
    x.values = unsqueeze(c, x.values, {2});
    w.values = unsqueeze(c, w.values, {2});
  }
  w.zero = along(c, w.zero, w.values, 0);
  const SymbolicType image = x.values.type();
  const Shape weights = w.values.type().fixed().shape;
  if (slides.size() > 2) {
    return c.apply(ops::conv_nd({{i32, image.shape}, weights, ops::window_of(slides), groups}),
                   {centered(x, c.name()), centered(w, c.name())});
  }
  const ops::Window window = ops::window_of({slides.size() == 2 ? slides[0] : ops::Slide(), slides.back()});
  const Value y = integer_convolution({image, weights, window, groups}, x, w, c.name());
  return slides.size() == 1 ? squeeze(c, y, {2}) : y;
}

// Inputs 6 and 7 are the scale and zero point of the result.
Value rescaled(Call c, const Value& sums, const Value& x_scale, const Value& w_scale) {
  const Value factor = map(c, "divide", {map(c, "multiply", {x_scale, w_scale}), single(c, c.input(6))});
  return requantized(sums, number(factor.dtype(), 0), factor, single(c, c.input(7)), c.name());
}

Values qlinear_matmul(Call c) {
  const Value sums = product_of_bytes(c, bytes(c, 0, 2), bytes(c, 3, 5));
  Value a_scale = of_rows(c, c.input(1), c.input(0));
  // A product with a vector has no axis of columns.
  if (c.input(3).rank() == 1 && a_scale.rank() > 0) a_scale = squeeze(c, a_scale, {a_scale.rank() - 1});
  // Nor has the product of a vector an axis of rows.
  Value b_scale = of_columns(c, c.input(4), c.input(3));
  if (c.input(0).rank() == 1 && b_scale.rank() > 1) b_scale = squeeze(c, b_scale, {b_scale.rank() - 2});
  return rescaled(c, sums, a_scale, b_scale);
}

Values qlinear_conv(Call c) {
  Value sums = convolution_of_bytes(c, bytes(c, 0, 2), bytes(c, 3, 5));
  const Value w_scale = along(c, c.input(4), sums, 1);
  if (c.has_input(8)) sums = map(c, "add", {sums, along_axis(c.input(8), 1, sums.rank(), c.name())});
  return rescaled(c, sums, single(c, c.input(1)), w_scale);
}

}  // namespace

Family quantized_family() {
  return {
      {"QuantizeLinear", quantize_linear},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger", [](Call c) { return product_of_bytes(c, bytes(c, 0, 2), bytes(c, 1, 3)); }},
      {"ConvInteger", [](Call c) { return convolution_of_bytes(c, bytes(c, 0, 2), bytes(c, 1, 3)); }},
      {"QLinearMatMul", qlinear_matmul},
      {"QLinearConv", qlinear_conv},
  };
}

}  // namespace weft::onnx_import
