// Converts weights that are quantized in blocks: MatMulNBits, GatherBlockQuantized, and DequantizeLinear with
// a block size.

#include <bit>

#include "converters/converters.h"
#include "reader/element_types.h"
#include "weft/dsl/compute.h"
#include "weft/graph/building.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/movement.h"
#include "weft/operators/quantized.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

constexpr int64_t byte_bits = 8;

/// A `BlockMatrix` with the values that hold it.
struct Blocks {
  ops::BlockMatrix matrix;
  Value codes = {}, scales = {}, zeros = {};

  [[nodiscard]] Value apply(Call c, const std::function<Operator(const ops::BlockMatrix&)>& make,
                            std::vector<Value> inputs = {}) const {
    ops::BlockMatrix typed = matrix;
    typed.scales = scales.dtype();
    inputs.insert(inputs.end(), {codes, scales});
    if (zeros.defined()) typed.zeros = inputs.emplace_back(zeros).dtype();
    return c.apply(make(typed), inputs);
  }
};

ops::BlockMatrix checked(const ops::BlockMatrix& matrix) {
  static_cast<void>(ops::block_dequantize(matrix));
  return matrix;
}

// That input, whose shape exporters write in several ways.
Value input_as(Call c, size_t input, const char* what, const Shape& shape) {
  if (element_count(c.input(input).type().fixed().shape) != element_count(shape))
    fail("its {} must have the elements of {}, unlike {}", what, to_string(shape), type_text(c.input(input)));
  return reshape(c, c.stored(c.input(input)), to_dims(shape));
}

// Each row of them starts a new byte, unless they are floats.
Value zero_points(Call c, size_t input, const ops::BlockMatrix& matrix) {
  if (!c.has_input(input)) return {};
  if (c.input(input).dtype() != u8) return input_as(c, input, "zero points", {matrix.rows, matrix.blocks()});
  const int64_t in_a_byte = byte_bits / matrix.bits;
  const Value bytes =
      input_as(c, input, "zero points", {matrix.rows, (matrix.blocks() + in_a_byte - 1) / in_a_byte});
  const Tensor x = ops::declare("x", bytes.type());
  const Axis row("row", matrix.rows), block("block", matrix.blocks());
  const Expr zero =
      x(row, block / in_a_byte) >> cast(u8, block % in_a_byte * matrix.bits) & ((1 << matrix.bits) - 1);
  return c.apply(Operator("unpack", x, compute("y", {row, block}, zero)), {bytes});
}

// Signed codes are moved up by half their range.
Expr unsigned_code(const Expr& code, int64_t bits) {
  return cast(u8, cast(i32, code) + (code.dtype() == i8 ? 1 << (bits - 1) : 0));
}

// From one code in each byte.
Value packed_codes(Call c, const Value& codes, const ops::BlockMatrix& matrix) {
  const int64_t in_a_byte = byte_bits / matrix.bits;
  const Tensor x = ops::declare("x", codes.type());
  const Axis row("row", matrix.rows), block("block", matrix.blocks()), byte("byte", matrix.block / in_a_byte);
  Expr joined = constant(u8, 0);
  for (int64_t place = 0; place < in_a_byte; ++place) {
    const Expr k = min(block * matrix.block + byte * in_a_byte + place, matrix.depth - 1);
    joined = joined | (unsigned_code(x(row, k), matrix.bits) & ((1 << matrix.bits) - 1))
                          << place * matrix.bits;
  }
  return c.apply(Operator("pack", x, compute("y", {row, block, byte}, joined)), {codes});
}

void check_blocks(Call c, const Value& parameter, size_t axis, int64_t block) {
  Shape blocks = c.input(0).type().fixed().shape;
  blocks[axis] = blocks[axis] / block + (blocks[axis] % block == 0 ? 0 : 1);
  if (parameter.bound().shape != blocks) {
    fail("blocks of {} along axis {} of {} need scales and zero points of shape {}, unlike {}", block, axis,
         type_text(c.input(0)), to_string(blocks), type_text(parameter));
  }
}

// Input 0 with its rows along the other axis, if it is a matrix that `block_dense` takes.
std::optional<Blocks> as_blocks(Call c, const Value& scale, const Value& zero, size_t axis, int64_t block) {
  constexpr int64_t least_block = 16, largest_block = 1024;
  const Value& x = c.input(0);
  if (x.rank() != 2 || size_in_bytes(x.dtype()) != 1 || !is_integer(x.dtype()) || scale.dtype() != f32 ||
      block < least_block || block > largest_block || !std::has_single_bit(static_cast<uint64_t>(block)) ||
      element_count(x.bound().shape) == 0) {
    return std::nullopt;
  }
  const auto by_rows = [&](const Value& value) { return axis == 0 ? transpose(c, value, {1, 0}) : value; };
  check_blocks(c, scale, axis, block);
  const Shape shape = x.bound().shape;
  Blocks blocks{{shape[1 - axis], shape[axis], block, is_four_bits(c.element_type(x)) ? 4 : byte_bits}};
  blocks.codes = packed_codes(c, by_rows(x), blocks.matrix);
  blocks.scales = by_rows(c.stored(scale));
  if (zero.defined()) {
    check_blocks(c, zero, axis, block);
    const auto rule = [&](const ops::Elements& each) { return unsigned_code(each[0], blocks.matrix.bits); };
    blocks.zeros = by_rows(c.apply(ops::map("unsigned", {zero.type()}, rule), {zero}));
  } else if (x.dtype() == u8) {
    blocks.zeros = broadcast(c, number(u8, 0), blocks.scales.extents());
  }
  return blocks;
}

Values matmul_n_bits(Call c) {
  constexpr size_t zeros = 3, g_idx = 4, bias = 5;
  constexpr int64_t int8_accuracy = 4;
  if (c.has_input(g_idx) || flag(c, "weight_prepacked"))
    fail("g_idx and prepacked weights are not supported");
  const ops::BlockMatrix matrix =
      checked({required_integer(c, "N"), required_integer(c, "K"), required_integer(c, "block_size"),
               c.attributes().integer("bits", 4)});
  const Blocks blocks = {
      matrix,
      input_as(c, 1, "weights", {matrix.rows, matrix.blocks(), matrix.block * matrix.bits / byte_bits}),
      input_as(c, 2, "scales", {matrix.rows, matrix.blocks()}), zero_points(c, zeros, matrix)};
  const bool rounds = c.attributes().integer("accuracy_level", 0) == int8_accuracy;
  const Value& x = c.input(0);
  return plus_input(
      c,
      blocks.apply(c, [&](const ops::BlockMatrix& w) { return ops::block_dense(x.type(), w, rounds); }, {x}),
      bias);
}

// Bytes that hold several codes along their last axis, as a matrix of all the other axes by that one.
Blocks blocks_in_bytes(Call c, int64_t bits, int64_t block) {
  const Shape shape = c.input(0).type().fixed().shape;
  checked({.block = block, .bits = bits});
  const ops::BlockMatrix matrix = checked(
      {element_count({shape.begin(), shape.end() - 1}), shape.back() * byte_bits / bits, block, bits});
  const int64_t block_bytes = block * bits / byte_bits;
  Value codes = reshape(c, c.input(0), {matrix.rows, shape.back()});
  if (const int64_t missing = matrix.blocks() * block_bytes - shape.back(); missing > 0)
    codes = c.apply(ops::pad(codes.type(), {0, 0}, {0, missing}), {codes, number(u8, 0)});
  return {matrix, reshape(c, codes, {matrix.rows, matrix.blocks(), block_bytes}),
          input_as(c, 2, "scales", {matrix.rows, matrix.blocks()}), zero_points(c, 3, matrix)};
}

Values gather_block_quantized(Call c) {
  const Value& x = c.input(0);
  const Value& indices = c.input(1);
  const size_t along = resolve_axis(c.attributes().integer("gather_axis", 0), x.rank());
  const size_t axis = resolve_axis(c.attributes().integer("quantize_axis", 1), x.rank());
  const int64_t block = c.attributes().integer("block_size", 128);
  const int64_t bits = c.attributes().integer("bits", 4);
  if (block < 1) fail("'block_size' cannot be {}", block);
  const Value zero = c.has_input(3) ? c.input(3) : Value();
  const bool is_packed = !is_four_bits(c.element_type(x));
  if (is_packed && (x.dtype() != u8 || axis + 1 != x.rank()))
    fail("it takes integers of four bits, or u8 with blocks along the last axis, unlike axis {} of {}", axis,
         type_text(x));
  const std::optional<Blocks> blocks =
      is_packed ? blocks_in_bytes(c, bits, block) : as_blocks(c, c.input(2), zero, axis, block);
  if (blocks && x.rank() == 2 && along == 0 && axis == 1)
    return blocks->apply(c, [&](const ops::BlockMatrix& w) { return ops::block_rows(indices.type(), w); },
                         {indices});
  if (!is_packed)
    return gather(c, dequantized_in_blocks(c, c.input(2), zero, axis, block), indices,
                  static_cast<int64_t>(along));
  std::vector<Dim> shape = x.extents();
  shape.back() = blocks.value().matrix.depth;
  return gather(c, reshape(c, blocks.value().apply(c, ops::block_dequantize), shape), indices,
                static_cast<int64_t>(along));
}

}  // namespace

Value for_each_place(Call c, const Value& parameter, size_t axis, int64_t block) {
  const int64_t places = c.input(0).type().fixed().shape[axis];
  if (places > max_known_elements)
    fail("an axis in blocks has at most {} elements, unlike axis {} of {}", max_known_elements, axis,
         type_text(c.input(0)));
  check_blocks(c, parameter, axis, block);
  const Buffer owners(TensorType{i32, {places}});
  for (int64_t i = 0; i < places; ++i) owners.values<int32_t>()[i] = static_cast<int32_t>(i / block);
  return gather(c, parameter, Value::constant(owners), static_cast<int64_t>(axis));
}

Value dequantized_in_blocks(Call c, const Value& scale, const Value& zero, size_t axis, int64_t block) {
  if (const std::optional<Blocks> blocks = as_blocks(c, scale, zero, axis, block)) {
    const Value rows = blocks->apply(c, ops::block_dequantize);
    return axis == 0 ? transpose(c, rows, {1, 0}) : rows;
  }
  const Value& x = c.input(0);
  const std::vector<Value> inputs = {
      x, for_each_place(c, scale, axis, block),
      zero.defined() ? for_each_place(c, zero, axis, block) : number(x.dtype(), 0)};
  return c.apply(ops::dequantize(x.type(), inputs[1].type(), inputs[2].type()), inputs);
}

Family microsoft_block_family() {
  return {{"MatMulNBits", matmul_n_bits}, {"GatherBlockQuantized", gather_block_quantized}};
}

}  // namespace weft::onnx_import
