// Reductions whose extent depends on outer axes or on data.

#include "support/both_ways.h"
#include "weft/dsl/compute.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

TEST(RaggedReductions, MayEndAtAnOuterAxis) {
  const Tensor x = input("x", i32, {5});
  const Axis i("i", 5), k("k", i + 1), l("l", k);
  const Operator op("prefixes", x,
                    {compute("sums", i, sum(x(k), k)), compute("pairs", i, sum(x(k) * x(l), {k, l}))});
  const std::vector<Buffer> results = run_both_ways(op, {list_of<int>({1, 2, 3, 4, 5})});
  EXPECT_THAT(results[0].to_vector<int>(), ElementsAre(1, 3, 6, 10, 15));
  EXPECT_THAT(results[1].to_vector<int>(), ElementsAre(0, 2, 11, 35, 85));
}

Operator segments() {
  const Tensor x = input("x", f32, {6}), starts = input("starts", i64, {5});
  const Axis row("row", 4), k("k", starts(row + 1) - starts(row));
  const Expr element = x(starts(row) + k);
  const auto [best, place] = compute({"best", "place"}, row, argmax(element, k));
  return {"segments", {x, starts}, {compute("sums", row, sum(element, k)), place}};
}

TEST(RaggedReductions, MayTakeTheirLengthsFromData) {
  const std::vector<Buffer> results =
      run_both_ways(segments(), {list_of<float>({1, 2, -3, -1, -2, 6}), list_of<int64_t>({0, 2, 2, 5, 6})});
  EXPECT_THAT(results[0].to_vector<float>(), ElementsAre(3, 0, -6, 6));
  EXPECT_THAT(results[1].to_vector<int>(), ElementsAre(1, INT32_MAX, 1, 0));
}

TEST(RaggedReductions, HaveTailsOfNamedSizesInsideEachOther) {
  const Dim n("n");
  const Tensor x = input("x", f32, {n}), lengths = input("lengths", i32, {min(n, 3)});
  const Axis row("row", lengths.dim(0)), k("k", min(lengths(row), n));
  const Operator op("prefixes", {x, lengths}, compute("y", row, sum(x(k), k)));
  const Kernel kernel = jit(op, Schedule()
                                    .vectorize("y", "k", 8)
                                    .register_tile("y", {"row"}, {4}, 1)
                                    .reorder("y", {"row.inner", "k.inner"}));
  EXPECT_THAT(kernel({list_of<float>({1, 2, 4}), list_of<int>({3, 0, 2})})[0].to_vector<float>(),
              ElementsAre(7, 0, 3));
  EXPECT_THAT(kernel({list_of<float>({5}), list_of<int>({1})})[0].to_vector<float>(), ElementsAre(5));
}

TEST(RaggedReductions, FailWhereDataMakesThemTooLong) {
  const Buffer x = list_of<float>({1, 2, 3, 4, 5, 6});
  EXPECT_THAT(fails_both_ways(segments(), {x, list_of<int64_t>({0, 9, 9, 9, 9})}),
              says("the extent of 'k' is 9", "'x'"));
  EXPECT_THAT(fails_both_ways(segments(), {x, list_of<int64_t>({0, 2, 2, 5, 7})}), says("'x'", "6"));
}

TEST(RaggedReductions, AreRefusedWithNoBoundAndAsAStagesOwnAxes) {
  const Tensor n = input("n", i32, {3});
  const Axis i("i", 3), k("k", n(i));
  EXPECT_THAT(refusal([&] { return compute("y", i, sum(k, k)); }),
              says("nothing bounds it", "min(extent, bound)"));
  EXPECT_THAT(refusal([&] { return compute("y", {i, k}, 1); }),
              says("'k'", "Only an axis that is reduced over"));
}

}  // namespace
}  // namespace weft::test
