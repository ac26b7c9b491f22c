// One kernel for every size: traits, binding through arithmetic, tails and variants.

#include <numeric>

#include "support/both_ways.h"
#include "support/guard_pages.h"
#include "weft/dsl/printer.h"
#include "weft/schedules/lower.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::Not;
using Ints = std::vector<int64_t>;

Operator doubled(const Dim& n) {
  const Tensor x = input("x", f32, {n});
  const Axis i("i", n);
  return Operator("doubled", x, compute("y", {i}, x(i) * 2));
}

Operator product() {
  const Axis i("i", Dim("m"));
  const Axis j("j", Dim("n"));
  const Axis k("k", Dim("depth"));
  const Tensor a = input("a", f32, {i.extent(), k.extent()});
  const Tensor b = input("b", f32, {k.extent(), j.extent()});
  return Operator("product", {a, b}, {compute("y", {i, j}, sum(a(i, k) * b(k, j), k))});
}

void expect_products(const Kernel& kernel, const Ints& rows, const Ints& columns) {
  static Context context(3);
  for (const int64_t m : rows) {
    for (const int64_t n : columns) {
      const int64_t depth = (m + n) % 7;
      const bool at_end = n % 2 == 1;
      const std::vector<Buffer> inputs = {fenced(random_buffer({f32, {m, depth}}), at_end),
                                          fenced(random_buffer({f32, {depth, n}}, 2), at_end)};
      const Buffer y = fenced(random_buffer({f32, {m, n}}), at_end);
      kernel.run(context, inputs, {y});
      ASSERT_TRUE(agrees(y, interpret(product(), inputs)[0])) << m << " by " << n;
    }
  }
}

Ints below(int64_t end) {
  Ints numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST(NamedSizes, ACallOutsideTheRangeOrTheDivisorIsRefused) {
  const Operator op = doubled(Dim("n", {.least = 4, .most = 16, .divisor = 4}));
  run_both_ways(op, {random_buffer({f32, {12}})});
  for (const int64_t n : {0, 6, 20})
    EXPECT_THAT(fails_both_ways(op, {Buffer(f32, {n})}), says("'n'", "from 4 to 16", "a multiple of 4"));
}

TEST(NamedSizes, ADivisorLeavesNoTail) {
  const Schedule vectors = Schedule().vectorize("y", "i", 8);
  EXPECT_THAT(to_string(lower(doubled(Dim("n")), vectors)), says("in range(4)"));
  EXPECT_THAT(to_string(lower(doubled(Dim("n", {.divisor = 8})), vectors)), Not(says("in range(4)")));
}

TEST(NamedSizes, AreBoundThroughArithmetic) {
  const Dim rows("rows");
  const Tensor offsets = input("offsets", i32, {rows + 1});
  const Axis i("i", rows);
  const Operator lengths("lengths", offsets, compute("y", {i}, offsets(i + 1) - offsets(i)));
  EXPECT_THAT(run_both_ways(lengths, {list_of<int32_t>({0, 2, 7})})[0].to_vector<int32_t>(),
              ElementsAre(2, 5));
  EXPECT_EQ(run_both_ways(lengths, {list_of<int32_t>({0})})[0].size(), 0);
  EXPECT_THAT(fails_both_ways(lengths, {Buffer(i32, {0})}), says("'rows' would be negative"));

  const Tensor pairs = input("pairs", i32, {2 * rows});
  const Operator sums("sums", pairs, compute("y", {i}, pairs(2 * i) + pairs(2 * i + 1)));
  EXPECT_THAT(run_both_ways(sums, {list_of<int32_t>({1, 2, 3, 4})})[0].to_vector<int32_t>(),
              ElementsAre(3, 7));
  EXPECT_THAT(fails_both_ways(sums, {Buffer(i32, {3})}), says("pairs: i32[2 * rows]", "given i32[3]"));
}

TEST(NamedSizes, EveryTailOfARegisterTileIsRight) {
  const Schedule tiled = Schedule().register_tile("y", {"i", "j"}, {4, 24}, 8).parallel("y", "i.outer");
  EXPECT_THAT(to_string(lower(product(), tiled)), says("f32[3, 3, 8] in registers"));
  expect_products(jit(product(), tiled), below(10), below(50));
}

TEST(NamedSizes, ThePlannersKernelServesSizesFarFromTheLikelyOnes) {
  expect_products(jit(product()), {0, 1, 2, 7, 300}, {0, 1, 9, 31, 290});
}

TEST(Variants, EachCallTakesTheFirstThatFits) {
  const Schedule schedule = Schedule()
                                .vectorize("y", "j", 8)
                                .variant("y", {"i"}, 1, 1)
                                .parallel("y", "j.outer")
                                .variant("a", {"i0", "i1"}, 0, 12)
                                .unroll("y", "i", 2)
                                .otherwise()
                                .parallel("y", "i");
  const LoopProgram program = lower(product(), Schedule::from_json(schedule.to_json()));
  EXPECT_THAT(to_string(program),
              says("parallel for j.outer", "y[0, ", "unrolled for i.inner", "parallel for i "));
  expect_products(jit(program), below(6), below(18));
}

TEST(Variants, ConstantSizesKeepOnlyTheOneThatFits) {
  const Schedule schedule =
      Schedule().variant("y", {"i"}, 0, 4).unroll("y", "i").otherwise().parallel("y", "i");
  EXPECT_THAT(to_string(lower(doubled(3), schedule)), AllOf(says("unrolled"), Not(says("parallel"))));
  EXPECT_THAT(to_string(lower(doubled(5), schedule)), AllOf(says("parallel"), Not(says("unrolled"))));
}

TEST(Variants, MistakesAreRefused) {
  const auto refused = [](const Schedule& schedule) {
    return refusal([&] { return lower(doubled(Dim("n")), schedule); });
  };
  EXPECT_THAT(refused(Schedule().variant("y", {"i"}, 4, 2)), says("no count is from 4 to 2"));
  EXPECT_THAT(refused(Schedule().variant("y", {"j"}, 1, 1)), says("no axis 'j'"));
  EXPECT_THAT(refused(Schedule().otherwise().variant("y", {"i"}, 1, 1)), says("must be last"));
}

}  // namespace
}  // namespace weft::test
