// tuning.jsonl has plans for these operators, under hashes of their printed form.

#include <weft/weft.h>

using namespace weft;

// y = relu((2x, moved one column to the right) w), and the sum of each of its rows.
Operator layer(const Dim& rows) {
  const Tensor x = input("x", f32, {rows, 16}), w = input("w", f32, {16, 16});
  const Axis i("i", rows), j("j", 16), r("r", 16);
  const Tensor doubled = compute("doubled", {i, j}, x(i, j) * 2.0);
  const Tensor moved = compute("moved", {i, j}, select(j >= 1, doubled(i, j - 1), 0));
  const Tensor product = compute("product", {i, j}, sum(moved(i, r) * w(r, j), r));
  const Tensor y = compute("y", {i, j}, max(product(i, j), 0));
  return Operator("layer", {x, w}, {y, compute("total", i, sum(y(i, r), r))});
}
WEFT_OPERATOR(layer, "rows");

// Each value goes to its place. The second output is the number of values before the first above `limit`.
Operator spread(const Dim& n, float limit) {
  const Tensor x = input("x", f32, {n}), places = input("places", i64, {n});
  return Operator("spread", {x, places}, script("spread", [&](Script& s) {
                    const Array y = s.output("y", f32, {n}, -1);
                    const Array count = s.output("count", i32, {});
                    for (const Expr& i : s.range("i", n)) y(places(i)) = x(i);
                    Var k = s.var("k", 0);
                    s.loop_while(
                        [&] { return k < n; },
                        [&] { s.when(x(k) > limit, [&] { s.break_loop(); }).otherwise([&] { ++k; }); });
                    count() = k;
                    return std::tuple{y, count};
                  }));
}
WEFT_OPERATOR(spread, "n", "limit");

Operator triple(const Dim& n) {
  const Tensor x = input("x", f32, {n});
  const Axis i("i", n);
  return Operator("triple", {x}, {compute("y", i, 3 * x(i))}).with_kind("triple", {{"factor", int64_t{3}}});
}
WEFT_OPERATOR(triple, "n");

WEFT_PLUGIN(extensions) {
  extensions.recipes = extensions.recipes.with("triple", [](const Operator& op, const Target&, Knobs& knobs) {
    return Plan{op, Schedule().split("y", "i", knobs.choose("factor", {2, 4, 7}, 4))};
  });
  extensions.converters = extensions.converters.with("mine", "Triple", [](const OnnxCall& node) {
    return node.apply(triple(node.input(0).type().shape[0]), {node.input(0)});
  });
}
