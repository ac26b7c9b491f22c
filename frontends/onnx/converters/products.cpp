// Converts products of matrices, and their determinants.

#include <algorithm>
#include <cmath>

#include "converters/converters.h"
#include "weft/dsl/compute.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/matmul.h"
#include "weft/operators/movement.h"
#include "weft/operators/normalization.h"
#include "weft/operators/reduce.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

// Of matrices, or batches of them.
Value product(Call c, const Value& a, const Value& b, bool transposed_b = false) {
  if (b.rank() == 2) return c.apply(ops::dense(a.type(), b.type().shape, transposed_b), {a, b});
  const std::vector<Value> sides = stretched(c, {a, transposed_b ? swap_last_axes(c, b) : b}, 2);
  return c.apply(ops::matmul(sides[0].type(), sides[1].type().shape), sides);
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

Values grouped_product(Call c) {
  const Value &tokens = c.input(0), &weights = c.input(1), &groups = c.input(2);
  if (tokens.rank() != 2 || weights.rank() != 3 || groups.rank() != 2)
    fail("it cannot multiply {} and {} by the groups {}", type_text(tokens), type_text(weights),
         type_text(groups));
  const bool is_transposed = flag(c, "transB");
  const Tensor w = ops::declare("w", weights.type()), group = ops::declare_indices(groups.type());
  const Axis row("row", group.dim(0)), pick("pick", group.dim(1));
  const Axis n("n", w.dim(is_transposed ? 1 : 2)), k("k", w.dim(is_transposed ? 2 : 1));
  const Tensor x = input("x", w.dtype(), {row.extent(), k.extent()});
  const Expr weight = is_transposed ? w(group(row, pick), n, k) : w(group(row, pick), k, n);
  const Value y = c.apply(
      Operator("grouped_product", {x, w, group}, compute("y", {row, pick, n}, sum(x(row, k) * weight, k))),
      {tokens, weights, groups});
  return c.has_input(3) ? map(c, "add", {y, gather(c, c.input(3), groups)}) : y;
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
      {"GroupedMatMul", grouped_product},
      {"Det", [](Call c) { return c.apply(ops::determinant(c.input(0).type()), c.inputs()); }},
      {"Einsum",
       [](Call c) {
         return c.apply(ops::einsum(c.attributes().text("equation", ""), types_of(c.inputs())), c.inputs());
       }},
  };
}

}  // namespace weft::onnx_import
