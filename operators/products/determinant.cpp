// Defines the determinant, by elimination in f64 with the largest pivot of each column.

#include "weft/operators/authoring/scripting.h"
#include "weft/operators/matmul.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// Leaves `a` changed.
Expr eliminate(Script& s, const Array& a, const Dim& n) {
  Var product = s.var("product", f64, 1);
  for (const Expr& column : s.range("column", n)) {
    Var best = s.var("best", i32, column);
    for (const Expr& row : s.range("search", column + 1, n))
      s.when(abs(a(row, column)) > abs(a(best, column)) || is_nan(a(row, column)), [&] { best = row; });
    for (const Expr& j : s.range("swap", column, n)) {
      const Expr upper = s.let("upper", a(column, j));
      a(column, j) = a(best, j);
      a(best, j) = upper;
    }
    const Expr pivot = s.let("pivot", a(column, column));
    product *= select(best == column, pivot, -pivot);
    s.continue_if(pivot == 0);
    for (const Expr& row : s.range("row", column + 1, n)) {
      const Expr factor = s.let("factor", a(row, column) / pivot);
      for (const Expr& j : s.range("j", column + 1, n)) a(row, j) -= factor * a(column, j);
    }
  }
  return product;
}

}  // namespace

Operator determinant(const SymbolicType& x) {
  require_float("determinant", x);
  if (x.rank() < 2) fail("a determinant needs square matrices, not {}", to_string(x));
  const Dim& n = x.shape.back();
  const Nest batch{{x.shape.begin(), x.shape.end() - 2}};
  const Tensor matrices = input("x", x.dtype, with_entry(x.shape, x.rank() - 2, n));
  return Operator("determinant", matrices, script("determinant", [&](Script& s) {
                    const Array y = s.output("y", x.dtype, batch.shape);
                    batch.run(s, [&](const Indices& which) {
                      const Array a = s.scratch("a", f64, {n, n});
                      Nest{{n, n}, "copy"}.run(s, [&](const Indices& at) {
                        Indices whole = which;
                        whole.insert(whole.end(), at.begin(), at.end());
                        a(at) = cast(f64, matrices(whole));
                      });
                      y(which) = cast(x.dtype, eliminate(s, a, n));
                    });
                    return y;
                  }));
}

}  // namespace weft::ops
