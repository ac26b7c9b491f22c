// Sums and their like in scripts: how they are regrouped, and reductions as expressions.

#include "schedules/script/scheduling.h"

namespace weft::test {
namespace {

TEST(Accumulation, TakesVectorsThreadsAndPartialTotals) {
  using Binary = Expr (*)(const Operand&, const Operand&);
  for (const Binary step : std::initializer_list<Binary>{operator+, operator-, operator*, min,
                                                         max, operator&, operator|, operator^}) {
    const Operator op =
        on_grid({3, 101}, [&](Script&, T x, A y, E i, E j) { y(i, 0) = step(y(i, 0), x(i, j) | 1); });
    const Schedule schedule =
        Schedule().split("s", "j", 40).parallel("s", "j.outer").vectorize("s", "j.inner", 16);
    EXPECT_THAT(loops(op, schedule), says("parallel for j.outer.task", ": i32[16] in registers"));
    expect_same_result(op, schedule, random_inputs(op));
    expect_same_result(op, Schedule().unroll("s", "j", 4).rfactor("s", "j.inner", "parts"),
                       random_inputs(op));
  }
}

TEST(Accumulation, AHistogramRunsOnPrivateCopies) {
  const Operator op = on_ints(5, [](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", x.dim(0))) y(x(i)) += 1;
  });
  Ints bins(1000);
  for (int i = 0; i < 1000; ++i) bins[i] = i * i % 5;
  for (const Schedule& schedule : {Schedule().parallel("s", "i"), Schedule().vectorize("s", "i", 8)}) {
    check_independence(lower(op, schedule), {list_of(bins)});
    EXPECT_THAT(jit(op, schedule)({list_of(bins)})[0].to_vector<int32_t>(), ElementsAre(200, 400, 0, 0, 400));
    EXPECT_THAT(refusal([&] { return jit(op, schedule)({list_of<int32_t>({1, 5})}); }),
                says("index 5 is out of range"));
  }
}

TEST(Accumulation, AnIterationThatAddsNothingLeavesTheElementAlone) {
  const Operator op = on_grid(
      {4, 32}, [](Script& s, T x, A y, E i, E j) { s.when(i == 2, [&] { y(i - 2, 0) += x(i, j); }); });
  expect_same_result(op, Schedule().parallel("s", "i").vectorize("s", "j", 8), random_inputs(op));
}

TEST(Accumulation, KeepsItsOrderOnDemand) {
  const Tensor x = input("x", f32, {64});
  const auto total = [&](bool in_order) {
    return with_output(x, f32, {}, [&](Script& s, A y) {
      const LoopRange all = s.range("i", 64);
      for (const Expr& i : in_order ? all.in_order() : all) y() += x(i);
    });
  };
  std::vector<float> terms(64, 1);
  terms[0] = 1 << 24;
  EXPECT_EQ(jit(total(true))({list_of(terms)})[0].to_vector<float>()[0], 1 << 24);
  EXPECT_GT(jit(total(false), Schedule().vectorize("s", "i", 8))({list_of(terms)})[0].to_vector<float>()[0],
            1 << 24);
  EXPECT_THAT(why_refused(total(true), Schedule().vectorize("s", "i", 8)),
              says("cannot be vectorized", "writes 'y'"));
  EXPECT_THAT(to_string(total(true)), says("in order"));
}

TEST(Accumulation, IsNoneIfTheRunningTotalIsUsed) {
  const Operator mixed = on_ints(2, [](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", x.dim(0))) y(x(i)) = y(x(i)) * 2 + 1;
  });
  EXPECT_THAT(why_refused(mixed, Schedule().parallel("s", "i")),
              testing::AllOf(says("cannot be parallel"), Not(says("assume_independent"))));
  const Operator map = on_grid({4, 4}, [](Script&, T x, A y, E i, E j) { y(i, j) += x(i, j); });
  EXPECT_THAT(why_refused(map, Schedule().rfactor("s", "j", "parts")),
              says("accumulate into nothing that they share"));
}

TEST(ScriptReduction, IsAnExpression) {
  EXPECT_THAT(run_ints({1, 2, 3, 4}, 5,
                       [](Script& s, T x, A y) {
                         const Axis j("j", x.dim(0));
                         const Array squares = s.scratch("squares", i32, x.shape());
                         for (const Expr& i : s.range("i", x.dim(0))) squares(i) = x(i) * x(i);
                         y(0) = sum(squares(j), j) * 2;
                         const Axis k("k", j + 1);
                         y(1) = sum(x(j) * max_over(squares(k), k), j);
                         y(2) = s.reduce(argmax(x(j) % 3, j))[1];
                         y(3) = select(x(0) > 1, product(x(j + 9), j), -1);
                         y(4) = sum(select(j < 3, sum(x(j + 1), k), 0), j);
                       }),
              ElementsAre(60, 1 + 8 + 27 + 64, 1, -1, 2 + 6 + 12));
}

TEST(ScriptReduction, IsRefusedWhereItIsNone) {
  const Tensor x = input("x", f32, {4});
  const Axis j("j", 4);
  EXPECT_THAT(refusal([&] { return sum(x(j), j) * 2; }), says("outside a script", "whole body of a compute"));
  EXPECT_THAT(refusal([&] { return with_output(x, f32, {}, [&](Script&, A y) { y() = moments(x(j), j); }); }),
              says("3 results", "reduce()"));
  EXPECT_THAT(refusal([&] {
                return with_output(x, f32, {4}, [&](Script&, A y) {
                  const Expr term = y(j);
                  y(0) = 1;
                  y(1) = sum(term, j);
                });
              }),
              says("'y' is written between this read and the reduction"));
}

}  // namespace
}  // namespace weft::test
