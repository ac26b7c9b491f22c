// Converts MatMul, Gemm, Einsum and Attention.

#include <algorithm>
#include <cmath>

#include "converters/converters.h"
#include "weft/dsl/compute.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/matmul.h"
#include "weft/operators/movement.h"
#include "weft/operators/normalization.h"
#include "weft/operators/reduce.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

Value swap_last_axes(Call c, const Value& x) {
  std::vector<int64_t> order = counting(0, x.rank());
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return transpose(c, x, order);
}

// Of matrices, or batches of them.
Value product(Call c, const Value& a, const Value& b, bool transposed_b = false) {
  if (b.rank() == 2) return c.apply(ops::dense(a.type(), b.type().shape, transposed_b), {a, b});
  const Value right = transposed_b ? swap_last_axes(c, b) : b;
  return c.apply(ops::matmul(a.type(), right.type().shape), {a, right});
}

Value scaled(Call c, const Value& x, double factor) {
  if (!is_float(x.dtype()) && factor != std::trunc(factor)) fail("integers cannot be scaled by {}", factor);
  return factor == 1 ? x : map(c, "multiply", {x, number(x.dtype(), factor)});
}

Values gemm(Call c) {
  const Value& a = c.input(0);
  const Value& b = c.input(1);
  if (a.rank() == 0 || b.rank() != 2) fail("it cannot multiply {} and {}", type_text(a), type_text(b));
  Value rows = a;
  if (a.rank() == 1) {
    rows = unsqueeze(c, a, {0});
  } else if (flag(c, "transA")) {
    rows = swap_last_axes(c, a);
  }
  const Value all = product(c, rows, b, flag(c, "transB"));
  const Value y = scaled(c, a.rank() == 1 ? squeeze(c, all, {0}) : all, c.attributes().real("alpha", 1));
  const double beta = c.attributes().real("beta", 1);
  return c.has_input(2) && beta != 0 ? map(c, "add", {y, scaled(c, c.input(2), beta)}) : y;
}

// The positions of Attention's optional inputs, and of its last output.
constexpr size_t attn_mask = 3, past_key = 4, past_value = 5, nonpad_kv_seqlen = 6;
constexpr size_t qk_matmul_output = 3;

// `x` as (batch, heads, length, size).
Value by_head(Call c, const Value& x, const char* head_count) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("queries, keys and values need rank 3 or 4, unlike {}", type_text(x));
  const std::vector<Dim> shape = x.type().shape;
  const Dim heads(required_integer(c, head_count), SourceLocation());
  return transpose(c, reshape(c, x, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

// Each head of keys or values serves a group of query heads.
Value for_each_head(Call c, const Value& x, const Dim& heads) {
  const std::vector<Dim> shape = x.type().shape;
  if (c.holds(heads == shape[1])) return x;
  const Value single = unsqueeze(c, x, {2});
  const Value spread = broadcast(c, single, {shape[0], shape[1], heads / shape[1], shape[2], shape[3]});
  return reshape(c, spread, {shape[0], heads, shape[2], shape[3]});
}

// Keys beyond the end of a mask are hidden.
Value padded_mask(Call c, const Value& mask, const Dim& keys) {
  if (mask.rank() == 0) return mask;
  const Expr missing = spelled_out(max(keys - mask.extents().back(), 0));
  if (missing.as_integer() == 0) return mask;
  const std::vector<Expr> before(mask.rank(), Dim(0));
  std::vector<Expr> after = before;
  after.back() = missing;
  const Value hidden = number(mask.dtype(), is_float(mask.dtype()) ? -INFINITY : 0);
  return c.apply(ops::pad_by(mask.type(), before, after), {mask, hidden});
}

// The number of keys from earlier runs, as an i64.
Value past_length(Call c) {
  if (!c.has_input(past_key)) return number(i64, 0);
  const Value& past = c.input(past_key);
  if (const std::optional<int64_t> length = past.extents().at(2).as_integer())
    return number(i64, static_cast<double>(*length));
  return scalar(c, slice_axis(c, c.apply(ops::shape_of(past.type()), {past}), 0, 2, 1));
}

Value masked_scores(Call c, Value scores) {
  const Value never = number(scores.dtype(), -INFINITY);
  const std::vector<Dim> shape = scores.extents();
  if (c.has_input(attn_mask)) {
    const Value mask = c.opset() >= 24 ? padded_mask(c, c.input(attn_mask), shape[3]) : c.input(attn_mask);
    scores = mask.dtype() == boolean ? map(c, "where", {mask, scores, never}) : map(c, "add", {scores, mask});
  }
  if (!flag(c, "is_causal")) return scores;
  // Ones in the shape of the scores, whose sizes may come from data.
  const Tensor like = input("x", scores.dtype(), scores.type().shape);
  const Operator ones("ones", like, compute("y", axes_for({like.dim(2), like.dim(3)}), Expr(true)));
  const Value all = std::ranges::any_of(shape, is_from_data)
                        ? Value(c.apply(ones, {scores}))
                        : broadcast(c, number(boolean, 1), {shape[2], shape[3]});
  return map(c, "where", {c.apply(ops::triangle(all.type(), false), {all, past_length(c)}), scores, never});
}

Values attention(Call c) {
  const Attributes& given = c.attributes();
  if (c.has_input(nonpad_kv_seqlen) || c.wants_output(qk_matmul_output) ||
      given.integer("left_window_size", -1) >= 0 || given.integer("right_window_size", -1) >= 0) {
    fail("nonpad_kv_seqlen, qk_matmul_output and sliding windows are not supported");
  }
  const Value q = by_head(c, c.input(0), "q_num_heads");
  const auto with_past = [&](size_t input, size_t past) {
    const Value x = by_head(c, c.input(input), "kv_num_heads");
    return c.has_input(past) ? concat(c, {c.input(past), x}, 2) : x;
  };
  const Value k = with_past(1, past_key);
  const Value v = with_past(2, past_value);
  const std::vector<Dim> shape = q.type().shape;
  const int64_t head_size = SymbolicType(f32, {shape[3]}).fixed().shape[0];
  Value scores = scaled(c, product(c, q, for_each_head(c, k, shape[1]), true),
                        given.real("scale", 1 / std::sqrt(head_size)));
  if (const double cap = given.real("softcap", 0); cap != 0)
    scores = scaled(c, map(c, "tanh", {scaled(c, scores, 1 / cap)}), cap);
  scores = masked_scores(c, scores);

  // A query that may see no key gives zeros, where a plain softmax gives NaN.
  const Value blind = map(
      c, "equal", {c.apply(ops::reduce_max(scores.type(), {-1}), {scores}), number(q.dtype(), -INFINITY)});
  const Value weights =
      map(c, "where", {blind, number(q.dtype(), 0), c.apply(ops::softmax(scores.type()), {scores})});
  const Value y = product(c, weights, for_each_head(c, v, shape[1]));
  if (c.input(0).rank() == 4) return {y, k, v};
  return {reshape(c, transpose(c, y, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * y.type().shape[3]}), k,
          v};
}

}  // namespace

Value matrix_product(Call c, const Value& a, const Value& b) {
  if (a.rank() == 0 || b.rank() == 0) fail("it cannot multiply {} and {}", type_text(a), type_text(b));
  const Value y =
      product(c, a.rank() == 1 ? unsqueeze(c, a, {0}) : a, b.rank() == 1 ? unsqueeze(c, b, {1}) : b);
  std::vector<size_t> added;
  if (a.rank() == 1) added.push_back(y.rank() - 2);
  if (b.rank() == 1) added.push_back(y.rank() - 1);
  return squeeze(c, y, added);
}

Family product_family() {
  return {
      {"MatMul", [](Call c) { return matrix_product(c, c.input(0), c.input(1)); }},
      {"Gemm", gemm},
      {"Einsum",
       [](Call c) {
         return c.apply(ops::einsum(c.attributes().text("equation", ""), types_of(c.inputs())), c.inputs());
       }},
      {"Attention", attention},
  };
}

}  // namespace weft::onnx_import
