// Small operators that between them have reductions, padding, gathers, tuples and several outputs.

#include "sample_operators.h"

#include <array>

#include "support/checks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/ir.h"

namespace weft::test {
namespace {

Operator product_with_bias(const Dim& m, const Dim& n, const Dim& k) {
  const Tensor x = input("x", f32, {m, k}), w = input("w", f32, {k, n}), bias = input("bias", f32, {n});
  const Axis i("i", m), j("j", n), r("r", k);
  const Tensor acc = compute("acc", {i, j}, sum(x(i, r) * w(r, j), r));
  return {"product", {x, w, bias}, compute("y", {i, j}, max(acc(i, j) + bias(j), 0))};
}

Operator padded_blur(const Dim& m, const Dim& n, const Dim& /*k*/) {
  const Tensor x = input("x", i32, {m, n});
  const Axis pi("i", m + 2), pj("j", n + 2), i("i", m), j("j", n), r("r", 3);
  const Tensor padded =
      compute("padded", {pi, pj}, select(pi >= 1 && pi <= m && pj >= 1 && pj <= n, x(pi - 1, pj - 1), 7));
  const Tensor across =
      compute("across", {pi, j}, padded(pi, j) + 2 * padded(pi, j + 1) + 3 * padded(pi, j + 2));
  return {"blur", x, compute("y", {i, j}, sum(across(i + r, j) * (r + 1), r))};
}

// Masked lanes that divide zero by zero.
Operator padded_quotient(const Dim& m, const Dim& n, const Dim& /*k*/) {
  const Tensor x = input("x", f32, {m, n}), k = input("k", f32, {m, n});
  const Axis i("i", m), j("j", n), pi("i", m + 1), pj("j", n + 2);
  const Tensor quotient = compute("quotient", {i, j}, x(i, j) / (2 + k(i, j)));
  const Expr edge = select(pi < m && pj < n, x(pi, pj) / k(pi, pj), 0);
  return {
      "padded",
      {x, k},
      {compute("y", {pi, pj}, select(pi < m && pj < n, quotient(pi, pj), 0)), compute("z", {pi, pj}, edge)}};
}

Operator softmax(const Dim& m, const Dim& n, const Dim& /*k*/) {
  const Tensor x = input("x", f32, {m, n});
  const Axis i("i", m), j("j", n), r("r", n);
  const Tensor top = compute("top", i, max_over(x(i, r), r));
  const Tensor e = compute("e", {i, j}, exp(x(i, j) - top(i)));
  const Tensor total = compute("total", i, sum(e(i, r), r));
  return {"softmax", x, compute("y", {i, j}, e(i, j) / total(i))};
}

Operator two_outputs(const Dim& m, const Dim& n, const Dim& k) {
  const Tensor x = input("x", i16, {m, n, k});
  const Axis i("i", m), j("j", n), r("r", k), s("s", n);
  const auto [best, place] = compute({"best", "place"}, {i, j}, argmax(x(i, j, r) / 8, r));
  return {"two", x, {place, compute("y", i, sum(cast(i32, best(i, s)) * 3, s))}};
}

Operator fixed_order_reduction(const Dim& m, const Dim& n, const Dim& k) {
  const Tensor x = input("x", i32, {m, n, k});
  const Axis i("i", m), r("r", n), s("s", k);
  const Reducer hash("hash", {1},
                     [](const auto& a, const auto& b) { return Reducer::Tuple{a[0] * 31 - b[0]}; });
  return {"fold", x, compute("y", i, hash({x(i, r, s)}, {r, s}))};
}

Operator shuffled(const Dim& m, const Dim& n, const Dim& k) {
  const Tensor x = input("x", f64, {m, n}), rows = input("rows", i64, {k});
  const Axis i("i", m), j("j", n), q("q", k), flat("flat", k * n), half("half", (k * n + 1) / 2);
  const Tensor mirrored = compute("mirrored", {j, i}, x(i, n - 1 - j) + 1);
  const Tensor gathered = compute("gathered", {q, j}, select(m > 0, mirrored(j, rows(q) % m), 0));
  const Tensor line = compute("line", flat, gathered(flat / n, flat % n));
  return {
      "shuffled", {x, rows}, compute("y", half, line(2 * half) - pick(half % 3, {line(half), 2.0, line(0)}))};
}

Operator joined(const Dim& m, const Dim& n, const Dim& k) {
  const Tensor a = input("a", u8, {m, n}), b = input("b", u8, {m, k});
  const Axis i("i", m), j("j", n + k), r("r", m), s("s", n + k);
  const Tensor both = compute("both", {i, j}, select(j < n, a(i, j), b(i, j - n)));
  const Tensor total = compute("total", {}, sum(cast(u32, both(r, s)), {r, s}));
  return {"joined", {a, b}, compute("y", {i, j}, cast(u32, both(i, j)) * 64 > total())};
}

// Each row repeats the same exponentials, and the sums are triangular.
Operator decayed(const Dim& m, const Dim& n, const Dim& /*k*/) {
  const Tensor x = input("x", f32, {m, n}), rate = input("rate", f32, {n});
  const Axis i("i", m), j("j", n), r("r", j + 1);
  const Tensor scaled = compute("scaled", {i, j}, x(i, j) * exp(rate(j)));
  return {"decayed", {x, rate}, compute("y", {i, j}, sum(scaled(i, r), r))};
}

}  // namespace

Sample random_sample(std::mt19937& random) {
  constexpr std::array makers = {
      product_with_bias, padded_blur, softmax,         two_outputs, fixed_order_reduction,
      shuffled,          joined,      padded_quotient, decayed};
  constexpr std::array extents = {1, 1, 2, 3, 5, 7, 8, 9, 13, 16, 17, 23, 33};
  ir::Substitution sizes;
  const auto dim = [&](const char* name) {
    const int extent = random() % 40 == 0 ? 0 : extents[random() % extents.size()];
    sizes[Dim(name)] = extent;
    return random() % 5 == 0 ? Dim(name) : Dim(extent);
  };
  const Dim m = dim("m"), n = dim("n"), k = dim("k");
  Sample sample{makers[random() % makers.size()](m, n, k)};
  for (const Tensor& tensor : sample.op.inputs()) {
    TensorType type{tensor.dtype()};
    for (const Dim& extent : tensor.shape())
      type.shape.push_back(evaluate(ir::substitute(extent, sizes))->integer);
    sample.inputs.push_back(random_buffer(type, random()));
  }
  return sample;
}

}  // namespace weft::test
