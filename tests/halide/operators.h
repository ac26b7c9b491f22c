#pragma once
// Small operators that several of these tests export.

#include "weft/dsl/compute.h"
#include "weft/dsl/script.h"

namespace weft::test {

inline Operator matmul(const Dim& m, const Dim& n, const Dim& k) {
  const Tensor a = input("a", f32, {m, k}), b = input("b", f32, {k, n});
  const Axis i("i", m), j("j", n), r("r", k);
  return {"matmul", {a, b}, compute("c", {i, j}, sum(a(i, r) * b(r, j), r))};
}

inline Operator softmax(const Dim& rows, const Dim& columns) {
  const Tensor x = input("x", f32, {rows, columns});
  const Axis i("i", rows), j("j", columns);
  const Tensor peak = compute("peak", i, max_over(x(i, j), j));
  const Tensor shares = compute("shares", {i, j}, exp(x(i, j) - peak(i)));
  const Tensor total = compute("total", i, sum(shares(i, j), j));
  return {"softmax", x, compute("y", {i, j}, shares(i, j) / total(i))};
}

/// How often each element can be halved. With `has_totals`, also the sum of each row.
inline Operator halvings(const Dim& rows, const Dim& columns, bool has_totals) {
  const Tensor x = input("x", i32, {rows, columns});
  const auto outputs = script("halve", [&](Script& s) {
    std::vector<Array> results = {s.output("steps", i32, {rows, columns})};
    if (has_totals) results.push_back(s.output("totals", i64, {rows}));
    for (const Expr& i : s.range("i", rows)) {
      for (const Expr& j : s.range("j", columns)) {
        Var rest = s.var("rest", x(i, j));
        s.loop_while([&] { return rest > 1; },
                     [&] {
                       rest = rest / 2;
                       results[0](i, j) += 1;
                     });
        if (has_totals) results[1](i) += cast(i64, results[0](i, j));
      }
    }
    return results;
  });
  return {"halvings", x, outputs};
}

}  // namespace weft::test
