// Where index arithmetic nears the ends of 32 bits, or meets data, no rewriting may change a result.

#include "support/both_ways.h"
#include "weft/dsl/compute.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

TEST(Extents, OneThatOverflowsOnTheWayIsRefused) {
  const Dim n("n");
  const Tensor x = input("x", f32, {n});
  const Axis i("i", n * 44100 / 48000);
  const Operator resample("resample", x, compute("y", i, x(0) + 1));
  EXPECT_EQ(run_both_ways(resample, {Buffer(f32, {4800})})[0].size(), 4410);
  EXPECT_THAT(fails_both_ways(resample, {Buffer(f32, {100'000})}), says("n * 44100 overflows 32 bits"));
  const Operator total("total", x, compute("y", Axes(), sum(x(0), i)));
  EXPECT_THAT(fails_both_ways(total, {Buffer(f32, {100'000})}), says("overflows 32 bits"));
}

TEST(Extents, AnyArithmeticOnSizesServesAsAWidth) {
  const Dim n("n");
  for (const Dim& width : std::vector<Dim>{abs(n - 6), trunc_mod(n, 4), pick(n % 2, {n + 1, n})}) {
    const Tensor rows = input("rows", i32, {n}), table = input("table", i32, {2, width});
    const Axis i("i", n), j("j", width);
    const Operator op("rows_of", {rows, table}, compute("y", {i, j}, table(rows(i), j)));
    const Buffer y =
        run_both_ways(op, {list_of<int>({1, 0, 1}), Buffer::of<int>({2, 3}, {1, 2, 3, 4, 5, 6})})[0];
    EXPECT_THAT(y.to_vector<int>(), ElementsAre(4, 5, 6, 1, 2, 3, 4, 5, 6));
  }
}

TEST(Extents, FusedReductionsRunNoIterationThatTheirPartsWouldNot) {
  const Dim n("n");
  const Tensor x = input("x", u8, {n});
  const Axis r("r", n - 2), s("s", n - 2);
  const Operator pairs("pairs", x, compute("y", Axes(), sum(constant(i64, 1), {r, s})));
  const Kernel fused = jit(pairs, Schedule().fuse("y", {"r", "s"}, "both"));
  EXPECT_THAT(fused({Buffer(u8, {1})})[0].to_vector<int64_t>(), ElementsAre(0));
  EXPECT_THAT(fused({Buffer(u8, {5})})[0].to_vector<int64_t>(), ElementsAre(9));
  EXPECT_THAT(refusal([&] { return fused({Buffer(u8, {70'000})}); }), says("'both' has too many iterations"));
}

TEST(Simplifying, DataThatBecomesAConstantStillWraps) {
  constexpr int large = 1'103'515'245;
  const Tensor x = input("x", i32, {4});
  const Axis i("i", 1), j("j", 4);
  const Operator counted("counted", x, compute("y", {i, j}, max((cast(i32, i) + large) * j, 0) + x(j)));
  const Operator stored("stored", x, compute("y", j, max(compute("seed", j, Expr(large))(j) * j, 0) + x(j)));
  for (const Kernel& kernel :
       {jit(counted, Schedule().unroll("y", "i")), jit(stored, Schedule().compute_inline("seed"))})
    EXPECT_THAT(kernel({Buffer(i32, {4})})[0].to_vector<int>(), ElementsAre(0, large, 0, 0));
}

TEST(Simplifying, ADividendThatFitsStillFits) {
  const Tensor x = input("x", i32, {1});
  const Axis i("i", 80'000);
  const Expr ramp = (i - 40'000) * 50'000;
  const Operator op("ramp", x,
                    {compute("quotient", i, ramp / 7 + x(0)), compute("rest", i, ramp % 7 + x(0))});
  const std::vector<Buffer> results = run_both_ways(op, {Buffer(i32, {1})});
  EXPECT_EQ(results[0].values<int>().back(), 39'999 * 50'000 / 7);
  EXPECT_EQ(results[1].values<int>().back(), 39'999 * 50'000 % 7);
}

TEST(Simplifying, LiteralsInAPickKeepItsType) {
  const Tensor x = input("x", u8, {3}), k = input("k", i32, {3});
  const Axis i("i", 3);
  const Operator op("choose", {x, k}, compute("y", i, pick(k(i), {x(i), 1, 2})));
  EXPECT_THAT(
      run_both_ways(op, {list_of<uint8_t>({7, 8, 9}), list_of<int>({0, 1, 2})})[0].to_vector<uint8_t>(),
      ElementsAre(7, 1, 2));
}

TEST(Moments, AnEmptyPartLeavesTheVarianceOfLargeValuesAlone) {
  const Tensor x = input("x", f32, {"n"});
  const Axis r("r", "n");
  const Operator op("stats", x, compute({"count", "mean", "variance"}, Axes(), moments(x(r), r)));
  const Kernel kernel = jit(op, Schedule().split("count", "r", 4).rfactor("count", "r.inner", "part"));
  EXPECT_THAT(kernel({list_of<float>({1e20F, 1e20F, 1e20F})})[2].to_vector<float>(), ElementsAre(0));
}

}  // namespace
}  // namespace weft::test
