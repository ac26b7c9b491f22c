// Defines the product with a matrix that is quantized in blocks, and the gathering of its rows.

#include <bit>

#include "weft/dsl/compute.h"
#include "weft/operators/authoring/block_parts.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/quantized.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

constexpr int64_t least_block = 16, largest_block = 1 << 16;

/// The inputs that hold a `BlockMatrix`, after the `others`.
class BlockInputs {
 public:
  BlockInputs(const TensorList& others, const BlockMatrix& matrix)
      : tensors(others), first_(others.size()), matrix_(matrix) {
    if (matrix.bits != 2 && matrix.bits != 4 && matrix.bits != 8)
      fail("codes have 2, 4 or 8 bits, not {}", matrix.bits);
    if (matrix.block < least_block || matrix.block > largest_block ||
        !std::has_single_bit(static_cast<uint64_t>(matrix.block)))
      fail("a block has a power of two of elements, from {} to {}, not {}", least_block, largest_block,
           matrix.block);
    if (!is_float(matrix.scales)) fail("scales are floats, not {}", to_string(matrix.scales));
    if (matrix.zeros && matrix.zeros != u8 && !is_float(*matrix.zeros))
      fail("zero points are u8 or floats, not {}", to_string(*matrix.zeros));
    element_count({matrix.rows, matrix.depth});
    const Shape blocks = {matrix.rows, matrix.blocks()};
    tensors.push_back(input("w", {u8, {blocks[0], blocks[1], matrix.block * matrix.bits / 8}}));
    tensors.push_back(input("scales", {matrix.scales, blocks}));
    if (matrix.zeros) tensors.push_back(input("zeros", {*matrix.zeros, blocks}));
  }

  [[nodiscard]] Expr element(const Expr& row, const Expr& k) const {
    const int64_t in_a_byte = 8 / matrix_.bits;
    const Expr block = k / matrix_.block;
    const Expr byte = cast(i32, tensors[first_](row, block, k % matrix_.block / in_a_byte));
    const Expr code = byte >> (k % in_a_byte * matrix_.bits) & ((1 << matrix_.bits) - 1);
    const Expr zero = matrix_.zeros ? tensors[first_ + 2](row, block) : Expr(1 << (matrix_.bits - 1));
    return (cast(f32, code) - cast(f32, zero)) * cast(f32, tensors[first_ + 1](row, block));
  }

  TensorList tensors;

 private:
  size_t first_;
  BlockMatrix matrix_;
};

// With the last axis as in `x`.
Tensor rounded_in_blocks(const Tensor& x, const BlockMatrix& w) {
  const std::vector<Axis> axes = axes_for(x.shape());
  Axes block_axes = axes;
  block_axes.back() = Axis("block", w.blocks());
  const Axis j("j", w.block);
  Indices at = indices_of(axes);
  at.back() = block_axes.back() * w.block + j;
  const Tensor peak = compute("peak", block_axes, max_over(select(at.back() < w.depth, abs(x(at)), 0), j));
  at.back() = axes.back() / w.block;
  const Expr step = rounding_step(peak(at));
  return compute("rounded", axes, steps_in(x(axes), step) * step);
}

}  // namespace

BlockMatrix BlockMatrix::of(const Operator& op) {
  const bool is_product = op.kind() == "block_dense";
  const std::span<const Tensor> inputs = std::span(op.inputs()).subspan(is_product ? 1 : 0);
  const Shape codes = inputs[0].type().shape;
  const Tensor& rows = is_product ? op.inputs()[0] : op.outputs()[0];
  const int64_t bits = op.attributes().integer("bits", 4);
  return {codes.at(0),
          rows.shape().back().as_integer().value_or(0),
          codes.at(2) * 8 / bits,
          bits,
          inputs[1].dtype(),
          inputs.size() > 2 ? std::optional(inputs[2].dtype()) : std::nullopt};
}

Operator block_dense(const SymbolicType& x, const BlockMatrix& w, bool rounds_x) {
  if (x.dtype != f32 || x.rank() == 0 || x.shape.back().as_integer().value_or(w.depth) != w.depth)
    fail("block_dense needs x as f32[..., {}], not {}", w.depth, to_string(x));
  std::vector<Dim> shape = x.shape;
  shape.back() = w.depth;
  const BlockInputs in(input("x", f32, shape), w);
  const Tensor rows = rounds_x ? rounded_in_blocks(in.tensors[0], w) : in.tensors[0];
  shape.back() = w.rows;
  const std::vector<Axis> axes = axes_for(shape);
  const Axis k("k", w.depth);
  std::vector<Axis> row = axes;
  row.back() = k;
  std::vector<std::string> constants;
  for (size_t i = 1; i < in.tensors.size(); ++i) constants.push_back(in.tensors[i].name());
  return define("block_dense", in.tensors, compute("y", axes, sum(rows(row) * in.element(axes.back(), k), k)),
                {{"bits", w.bits}, {"rounds_x", int64_t{rounds_x}}})
      .with_constant_inputs(constants);
}

Operator block_dequantize(const BlockMatrix& w) {
  const BlockInputs in({}, w);
  const std::vector<Axis> axes = axes_for({w.rows, w.depth});
  return define("block_dequantize", in.tensors, compute("y", axes, in.element(axes[0], axes[1])),
                {{"bits", w.bits}});
}

Operator block_rows(const SymbolicType& indices, const BlockMatrix& w) {
  const BlockInputs in(declare_indices(indices), w);
  std::vector<Dim> shape = indices.shape;
  shape.emplace_back(w.depth);
  const std::vector<Axis> axes = axes_for(shape);
  const Expr row = from_either_end(in.tensors[0](Indices(axes.begin(), axes.end() - 1)), w.rows);
  return define("block_rows", in.tensors, compute("y", axes, in.element(row, axes.back())),
                {{"bits", w.bits}});
}

}  // namespace weft::ops
