// The C++ forms of the scripts in script_test.py, and operators for the hosts.

#include "weft/dsl/compute.h"
#include "weft/dsl/script.h"
#include "weft/schedules/registration.h"

namespace weft {
namespace {

Operator outer_product(const Dim& n, const Dim& m) {
  const Tensor a = input("a", f32, {n}), b = input("b", f32, {m});
  return {"outer_product", {a, b}, script("outer_product", [&](Script& s) {
            const Array c = s.output("c", f32, {n, m});
            for (const Expr& i : s.range("i", n)) {
              for (const Expr& j : s.range("j", m)) c(i, j) = a(i) * b(j);
            }
            return c;
          })};
}

Operator fanout(const Dim& n) {
  const Tensor a = input("a", f32, {n});
  return {"fanout", a, script("fanout", [&](Script& s) {
            const Array b = s.output("b", f32, {n - 3});
            for (const Expr& i : s.range("i", n - 3)) {
              Var total = s.var("total", 0.0F);
              for (const Expr& j : s.range("j", 3)) total += a(i + j);
              total = total / 3;
              b(i) = total;
            }
            return b;
          })};
}

Operator looptype() {
  const Tensor a = input("a", i32, {16});
  return {"looptype", a, script("looptype", [&](Script& s) {
            const Array b = s.output("b", i32, {16}), c = s.output("c", i32, {16}),
                        d = s.output("d", i32, {16});
            for (const Expr& i : s.range("i", 16).parallel()) b(i) = a(i);
            for (const Expr& j : s.range("j", 16).vectorize()) c(j) = a(j) + 1;
            for (const Expr& k : s.range("k", 16).unroll()) d(k) = a(k) * 2;
            return std::tuple{b, c, d};
          })};
}

Operator if_then_else() {
  const Tensor a = input("a", i32, {10});
  return {"if_then_else", a, script("if_then_else", [&](Script& s) {
            const Array b = s.output("b", i32, {10});
            for (const Expr& i : s.range("i", 10)) {
              s.when(i % 2 == 0, [&] { b(i) = a(i); })
                  .else_when(2 <= i && i < 6 && a(i) > 0, [&] { b(i) = -1; })
                  .otherwise([&] { b(i) = select(a(i) < 0, 0, a(i)); });
            }
            return b;
          })};
}

Operator non_zero() {
  const Tensor a = input("a", f32, {32, 32});
  return {"non_zero", a, script("non_zero", [&](Script& s) {
            const Array b = s.output("b", f32, {32});
            for (const Expr& i : s.range("i", 2, 32)) {
              for (const Expr& j : s.range("j", i, 32)) b(i) += a(i - 2, j);
            }
            return b;
          })};
}

Operator const_range() {
  const Tensor a = input("a", f32, {3, 4});
  return {"const_range", a, script("const_range", [&](Script& s) {
            const Array b = s.output("b", f32, {3, 4});
            int row = 0;
            for (const int weight : {2, 0, 5}) {
              for (const Expr& j : s.range("j", 4)) b(row, j) = weight == 0 ? a(row, j) : a(row, j) * weight;
              ++row;
            }
            return b;
          })};
}

Operator lookup(const Dim& rows, const Dim& count) {
  const Tensor table = input("table", f32, {rows, 64}), places = input("places", i64, {count});
  const Axis i("i", count), j("j", 64);
  return {"lookup", {table, places}, compute("y", {i, j}, table(places(i), j))};
}

Operator decay(const Dim& n, float rate) {
  const Tensor x = input("x", f32, {n});
  const Axis i("i", n);
  return Operator("decay", x, compute("y", i, x(i) * rate)).with_updates({{"y", "x"}});
}

WEFT_OPERATOR(outer_product, "n", "m");
WEFT_OPERATOR(fanout, "n");
WEFT_OPERATOR(looptype);
WEFT_OPERATOR(if_then_else);
WEFT_OPERATOR(non_zero);
WEFT_OPERATOR(const_range);
WEFT_OPERATOR(lookup, "rows", "count");
WEFT_OPERATOR(decay, "n", "rate").schedule("default", Schedule().vectorize("y", "i", 8));

}  // namespace
}  // namespace weft
