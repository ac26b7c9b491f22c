// A schedule or a recipe may regroup a reduction. It may change no other value.

#include "support/both_ways.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/printer.h"
#include "weft/graph/compile.h"
#include "weft/graph/single_operator.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"

namespace weft::test {
namespace {

std::vector<Target> runnable_targets() {
  std::vector<Target> targets;
  for (const char* name : {"sse4.1", "avx2", "avx512", "neon"}) {
    if (cpu_supports(Target::parse(name).instructions)) targets.push_back(Target::parse(name));
  }
  return targets;
}

// LLVM takes a constant 0/0 in a lane for 0, and then drops that lane's mask.
TEST(SameValues, AMaskedLaneMayDivideZeroByZero) {
  for (const int width : {2, 3, 5, 6, 7, 9, 11}) {
    const Tensor x = input("x", f32, {15, width}), k = input("k", f32, {15, width - 1});
    const Axis i("i", 16), j("j", width);
    const Expr inside = i < 15 && j + 1 < width;
    const Operator op(
        "pad", {x, k},
        {compute("by_index", {i, j}, select(inside, x(i, j + 1) / cast(f32, min(width - 1 - j, 1)), 0)),
         compute("by_data", {i, j}, select(inside, x(i, j + 1) / k(i, j), 0))});
    const std::vector<Buffer> inputs = {random_buffer(x.type()), random_buffer(k.type(), 2)};
    const std::vector<Buffer> expected = interpret(op, inputs);
    for (const Target& target : runnable_targets()) {
      const std::vector<Buffer> actual =
          jit(op, Schedule().vectorize("by_index", "j").vectorize("by_data", "j"), target)(inputs);
      for (size_t n = 0; n < 2; ++n) EXPECT_TRUE(agrees(actual[n], expected[n], 0)) << width << target.name();
    }
  }
}

TEST(SameValues, AnInlinedProductIsRoundedAsIfItWereStored) {
  const Tensor x = input("x", f32, {64});
  const Axis i("i", 64);
  const Tensor product = compute("product", i, x(i) * 255);
  const Tensor stored = compute("stored", i, x(i) * 255);
  const Operator op("less_itself", x, compute("y", i, product(i) - stored(i)));
  const Schedule schedule = Schedule().compute_inline("product").vectorize("y", "i", 8);
  EXPECT_THAT(jit(op, schedule)({random_buffer(x.type())})[0].to_vector<float>(), testing::Each(0));
}

TEST(SameValues, ALaneThatSawNoElementIsNotReduced) {
  using Tuple = Reducer::Tuple;
  const Reducer online(
      "online", {lowest(f32), 0.F},
      [](const Tuple& a, const Tuple& b) {
        const Expr peak = max(a[0], b[0]);
        return Tuple{peak, a[1] * exp(a[0] - peak) + b[1] * exp(b[0] - peak)};
      },
      Order::any);
  const Dim n("n");
  const Tensor x = input("x", f32, {n});
  const Axis r("r", n);
  const auto [peak, total] = compute({"peak", "total"}, {}, online({x(r), 1.F}, r));
  const Kernel kernel = jit(Operator("softmax_total", x, total));
  for (const int size : {1, 5, 20, 100}) {
    const Buffer zeros(f32, {size});
    EXPECT_EQ(kernel({zeros})[0].to_vector<float>()[0], size);
  }
}

TEST(SameValues, ARecipeDoesNotTrustAKind) {
  const Tensor x = input("x", f32, {8, 16}), w = input("w", f32, {16, 24});
  const Axis i("i", 8), j("j", 24), k("k", 16);
  const Tensor product = compute("product", {i, j}, sum(x(i, k) * w(k, j), k));
  const Operator mine("mine", {x, w}, compute("y", {i, j}, max(product(i, j), 0)));
  const std::vector<Buffer> inputs = {random_buffer(x.type()), random_buffer(w.type(), 2)};
  const Graph graph = graph_of(mine.with_kind("dense"));
  EXPECT_TRUE(agrees(compile(graph)(inputs)[0], interpret(mine, inputs)[0]));
}

TEST(SameValues, UnswitchTestsOnceAndKeepsBothSides) {
  const Tensor x = input("x", f32, {4, 9}), flip = input("flip", i32, {4});
  const Axis i("i", 4), j("j", 9);
  const Operator op("flip", {x, flip}, compute("y", {i, j}, select(flip(i) > 0, -x(i, j), x(i, j))));
  const Schedule schedule = Schedule::from_json(Schedule().unswitch("y", "i").to_json());
  EXPECT_THAT(to_string(lower(op, schedule)), testing::Not(says("select")));
  const std::vector<Buffer> inputs = {random_buffer(x.type()), list_of<int>({1, 0, 0, 1})};
  EXPECT_TRUE(agrees(jit(op, schedule)(inputs)[0], interpret(op, inputs)[0], 0));
}

// LLVM once took minutes over this loop, so a relapse runs into the test's timeout.
TEST(SameValues, HundredsOfGathersInOneLoop) {
  const Tensor x = input("x", f32, {64, 56, 56});
  const Axis t("t", 196), a("a", 6), b("b", 6), c("c", 64);
  const Expr h = t / 14 * 4 + a - 1, w = t % 14 * 4 + b - 1;
  const Operator op("tiles", x,
                    compute("y", {a, b, t, c}, select(h >= 0 && h < 56 && w >= 0 && w < 56, x(c, h, w), 0)));
  const Schedule schedule = Schedule()
                                .vectorize("y", "c", 16)
                                .reorder("y", {"t", "c.outer", "a", "b"})
                                .unroll("y", "a")
                                .unroll("y", "b");
  const Buffer image = random_buffer(x.type());
  EXPECT_TRUE(agrees(jit(op, schedule)({image})[0], interpret(op, {image})[0], 0));
}

}  // namespace
}  // namespace weft::test
