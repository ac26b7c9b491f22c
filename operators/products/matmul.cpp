// Defines the dense layer and the batched matrix product.

#include "weft/operators/matmul.h"

#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

Shape dense_result(const TensorType& x, const Shape& w, bool transposed_w) {
  if (x.shape.empty() || w.size() != 2 || x.shape.back() != w[transposed_w ? 1 : 0]) {
    fail("dense needs x as (..., k) and w as {}, not {} and {}", transposed_w ? "(n, k)" : "(k, n)",
         to_string(x.shape), to_string(w));
  }
  Shape result = x.shape;
  result.back() = w[transposed_w ? 0 : 1];
  return result;
}

// The indices into the leading axes of `shape` for the leading axes of a result, under broadcasting.
std::vector<Expr> batch_indices(const Shape& shape, const std::vector<Axis>& axes) {
  std::vector<Expr> indices;
  for (size_t i = 0; i + 2 < shape.size(); ++i) {
    indices.push_back(shape[i] == 1 ? Expr(0) : Expr(axes[axes.size() - shape.size() + i]));
  }
  return indices;
}

}  // namespace

Operator dense(const TensorType& x, const Shape& w, bool transposed_w) {
  const std::vector<Axis> axes = axes_for(to_dims(dense_result(x, w, transposed_w)));
  const Tensor rows = input("x", x);
  const Tensor weights = input("w", {x.dtype, w});
  const Axis k("k", x.shape.back());
  std::vector<Axis> row = axes;
  row.back() = k;
  const Expr weight = transposed_w ? weights(axes.back(), k) : weights(k, axes.back());
  return Operator("dense", {rows, weights}, compute("y", axes, sum(rows(row) * weight, k)))
      .with_kind("dense", {{"transposed_w", int64_t{transposed_w}}})
      .with_constant_inputs({"w"});
}

Operator matmul(const TensorType& a, const Shape& b) {
  const auto refuse = [&] {
    fail("matmul needs (..., m, k) and (..., k, n) whose leading axes broadcast, not {} and {}",
         to_string(a.shape), to_string(b));
  };
  if (a.shape.size() < 2 || b.size() < 2 || a.shape.back() != b[b.size() - 2]) refuse();
  Shape result(std::max(a.shape.size(), b.size()), 1);
  for (const Shape* shape : {&a.shape, &b}) {
    for (size_t i = 0; i + 2 < shape->size(); ++i) {
      int64_t& extent = result[result.size() - shape->size() + i];
      if (extent == 1) extent = (*shape)[i];
      if ((*shape)[i] != 1 && (*shape)[i] != extent) refuse();
    }
  }
  result[result.size() - 2] = a.shape[a.shape.size() - 2];
  result.back() = b.back();

  const std::vector<Axis> axes = axes_for(to_dims(result));
  const Tensor left = input("a", a);
  const Tensor right = input("b", {a.dtype, b});
  const Axis k("k", a.shape.back());
  std::vector<Expr> in_left = batch_indices(a.shape, axes);
  std::vector<Expr> in_right = batch_indices(b, axes);
  in_left.insert(in_left.end(), {axes[axes.size() - 2], k});
  in_right.insert(in_right.end(), {k, axes.back()});
  return Operator("matmul", {left, right}, compute("y", axes, sum(left(in_left) * right(in_right), k)))
      .with_kind("matmul");
}

}  // namespace weft::ops
