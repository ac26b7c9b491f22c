// The user's operators that this project compiles ahead of time.

#include <weft/weft.h>

using namespace weft;

Operator keep_above(const Dim& batch, const Dim& n, float threshold) {
  const Tensor x = input("x", f32, {batch, n});
  const auto outputs = script("keep", [&](Script& s) {
    auto kept = s.output("kept", f32, {batch, n}, /*fill=*/-1);
    auto count = s.output("count", i32, {batch});
    for (const Expr& b : s.range("b", batch).parallel()) {
      auto k = s.var("k", 0);
      for (const Expr& i : s.range("i", n)) s.when(x(b, i) > threshold, [&] { kept(b, k++) = x(b, i); });
      count(b) = k;
    }
    return std::tuple{kept, count};
  });
  return Operator("keep_above", {x}, outputs);
}
WEFT_OPERATOR(keep_above, "batch", "n", "threshold");

Operator dense_relu(const Dim& m, const Dim& n, const Dim& k) {
  const Tensor x = input("x", f32, {m, k});
  const Tensor w = input("w", f32, {k, n});
  const Axis i("i", m), j("j", n), r("r", k);
  const Tensor acc = compute("acc", {i, j}, sum(x(i, r) * w(r, j), r));
  return Operator("dense_relu", {x, w}, {compute("y", {i, j}, max(acc(i, j), 0.F))});
}

Schedule wide(const Target& target) {
  return Schedule().vectorize("y", "j", target.lanes(f32)).parallel("y", "i");
}
WEFT_OPERATOR(dense_relu, "m", "n", "k").schedule("wide", wide).schedule("plain", Schedule());

/// Its names are no C identifiers, and its output has half as many elements as `at`.
Operator lookup() {
  const Tensor table = input("int */ \"\\", i64, {"n"});
  const Tensor at = input("at", u8, {"m"});
  const Axis i("i", Dim("m") / 2);
  return Operator("lookup", {table, at}, {compute("y", {i}, table(at(2 * i)))});
}
WEFT_OPERATOR(lookup);

Operator decay() {
  const Tensor state = input("state", f32, {"n"}), x = input("x", f32, {"n"});
  const Axis i("i", "n");
  return Operator("decay", {state, x}, compute("next", i, state(i) / 2 + x(i)))
      .with_updates({{"next", "state"}});
}
WEFT_OPERATOR(decay);

Operator byte_dot() {
  const Tensor x = input("x", u8, {4});
  const Tensor w = input("w", u8, {6, 4});
  const Axis c("c", 6), j("j", 4);
  return Operator("byte_dot", {x, w}, {compute("y", {c}, sum(widen(widening_mul(x(j), w(c, j))), j))});
}
WEFT_OPERATOR(byte_dot).schedule("dot", Schedule().vectorize("y", "c").unroll("y", "j"));
