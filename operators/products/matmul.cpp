// Defines the dense layer and the batched matrix product.

#include "weft/operators/matmul.h"

#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// Two extents that must be equal, as the one that says more. Nothing if they cannot be.
std::optional<Dim> common(const Dim& a, const Dim& b) {
  if (a.as_integer() && b.as_integer() && a.as_integer() != b.as_integer()) return std::nullopt;
  return b.as_integer() ? b : a;
}

}  // namespace

Operator dense(const SymbolicType& x, const Extents& w, bool transposed_w) {
  const std::optional<Dim> depth =
      x.shape.empty() || w.size() != 2 ? std::nullopt : common(x.shape.back(), w[transposed_w ? 1 : 0]);
  if (!depth) {
    fail("dense needs x as (..., k) and w as {}, not {} and {}", transposed_w ? "(n, k)" : "(k, n)",
         to_string(x.shape), to_string(w));
  }
  const Dim& columns = w[transposed_w ? 0 : 1];
  std::vector<Dim> shape = x.shape;
  shape.back() = *depth;
  const Tensor rows = input("x", x.dtype, shape);
  const Tensor weights =
      transposed_w ? input("w", x.dtype, {columns, *depth}) : input("w", x.dtype, {*depth, columns});
  shape.back() = columns;
  const std::vector<Axis> axes = axes_for(shape);
  const Axis k("k", *depth);
  std::vector<Axis> row = axes;
  row.back() = k;
  const Expr weight = transposed_w ? weights(axes.back(), k) : weights(k, axes.back());
  return Operator("dense", {rows, weights}, compute("y", axes, sum(rows(row) * weight, k)))
      .with_kind("dense", {{"transposed_w", int64_t{transposed_w}}})
      .with_constant_inputs({"w"});
}

Operator matmul(const SymbolicType& a, const Extents& b) {
  const std::optional<Dim> depth =
      a.rank() < 2 || b.size() < 2 ? std::nullopt : common(a.shape.back(), b[b.size() - 2]);
  bool fits = depth.has_value();
  for (size_t back = 3; back <= std::min(a.rank(), b.size()); ++back) {
    const Dim& left = a.shape[a.rank() - back];
    const Dim& right = b[b.size() - back];
    fits = fits && (left.as_integer() == 1 || right.as_integer() == 1 || common(left, right));
  }
  if (!depth || !fits) {
    fail("matmul needs (..., m, k) and (..., k, n) whose leading axes broadcast, not {} and {}",
         to_string(a.shape), to_string(b));
  }
  const std::vector<Dim> batch =
      broadcast_shape({{a.shape.begin(), a.shape.end() - 2}, {b.begin(), b.end() - 2}});
  const auto matrices = [&](const Dim& height, const Dim& width) {
    std::vector<Dim> shape = batch;
    shape.insert(shape.end(), {height, width});
    return shape;
  };
  const Dim& rows = a.shape[a.rank() - 2];
  const std::vector<Axis> axes = axes_for(matrices(rows, b.back()));
  const Tensor left = declare_broadcast("a", a, matrices(rows, *depth));
  const Tensor right = declare_broadcast("b", {a.dtype, b}, matrices(*depth, b.back()));
  const Axis k("k", *depth);
  const auto element = [&](const Tensor& tensor, const Expr& row, const Expr& column) {
    Indices at;
    for (size_t i = 0; i + 2 < tensor.rank(); ++i)
      at.push_back(tensor.dim(i).as_integer() == 1 ? Expr(0) : Expr(axes[axes.size() - tensor.rank() + i]));
    at.insert(at.end(), {row, column});
    return tensor(at);
  };
  const Expr term = element(left, axes[axes.size() - 2], k) * element(right, k, axes.back());
  return Operator("matmul", {left, right}, compute("y", axes, sum(term, k))).with_kind("matmul");
}

}  // namespace weft::ops
