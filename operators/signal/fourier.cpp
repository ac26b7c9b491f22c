// Defines products of complex numbers, and Stockham's transform for lengths that only a run can tell.

#include "weft/operators/signal/fourier.h"

#include <numbers>

#include "weft/operators/authoring/scripting.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

void require_rows(const std::string& name, const SymbolicType& x, int64_t least_parts) {
  require_float(name, x);
  const int64_t parts = x.rank() == 3 ? x.shape[2].as_integer().value_or(0) : 0;
  if (parts < least_parts || parts > 2) fail("{} takes rows of complex numbers, not {}", name, to_string(x));
}

}  // namespace

Expr root_of_unity(const Expr& steps, const Expr& whole, const Expr& part) {
  // A sine is the cosine of a quarter turn less.
  const Expr quarters = (steps % whole * 4 - whole * cast(i64, part)) % (whole * 4);
  const Expr cosine = cos(cast(f64, quarters) / cast(f64, whole) * (std::numbers::pi / 2));
  return select(quarters % (whole * 2) == whole, 0, cosine);
}

Operator complex_product(const SymbolicType& x, const Dim& count, const Dim& length) {
  require_rows("complex_product", x, 1);
  const Tensor rows = declare("x", x), factors = input("factors", x.dtype, {count, 2});
  const Axis row("row", x.shape[0]), i("i", length), part("part", 2);
  Expr product = rows(row, i, 0) * factors(i, part);
  if (x.shape[2].as_integer() == 2)
    product = product + rows(row, i, 1) * select(part == 0, -factors(i, 1), factors(i, 0));
  return define_with_sizes("complex_product", {rows, factors},
                           compute("y", {row, i, part}, select(i < x.shape[1] && i < count, product, 0)),
                           {length});
}

Operator power_of_two_transform(const SymbolicType& x) {
  require_rows("power_of_two_transform", x, 2);
  const Dim& n = x.shape[1];
  const Tensor rows = declare("x", x), roots = input("roots", x.dtype, {n, 2});
  const Tensor transformed = script("transform", [&](Script& s) {
    const Array y = s.output("y", x.dtype, x.shape);
    s.require(popcount(cast(i32, n)) <= 1, "{0} is not a power of two", {n});
    for (const Expr& row : s.range("row", x.shape[0])) {
      const Array work = s.scratch("work", x.dtype, {2, 2, n});  // Two sides, each with both parts.
      Nest{{2, n}}.run(s, [&](const Indices& at) { work(0, at[0], at[1]) = rows(row, at[1], at[0]); });
      Var side = s.var("side", 0), done = s.var("done", 1);
      s.loop_while([&] { return done < n; },
                   [&] {
                     const Expr from = s.let("from", side), run = s.let("run", done);
                     for (const Expr& j : s.range("j", n / 2 / run)) {
                       const Expr cosine = s.let("cosine", roots(j * run, 0)),
                                  sine = s.let("sine", roots(j * run, 1));
                       for (const Expr& k : s.range("k", run)) {
                         const auto pair = [&](int part, int sign) {
                           return s.let("pair", work(from, part, j * run + k) +
                                                    sign * work(from, part, j * run + k + n / 2));
                         };
                         const Expr real = pair(0, -1), imaginary = pair(1, -1), first = 2 * j * run + k;
                         for (const int part : {0, 1}) work(1 - from, part, first) = pair(part, 1);
                         work(1 - from, 0, first + run) = real * cosine - imaginary * sine;
                         work(1 - from, 1, first + run) = real * sine + imaginary * cosine;
                       }
                     }
                     side = 1 - from;
                     done = run * 2;
                   });
      Nest{{n, 2}, "o"}.run(s, [&](const Indices& at) { y(row, at[0], at[1]) = work(side, at[1], at[0]); });
    }
    return y;
  });
  return Operator("power_of_two_transform", {rows, roots}, transformed);
}

}  // namespace weft::ops
