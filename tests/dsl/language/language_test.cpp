// Declarative stages, operators, their refusals and their text.

#include "support/both_ways.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/loop_program.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/script.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using Tuple = Reducer::Tuple;

class Language : public testing::Test {
 protected:
  const Tensor x = input("x", f32, {4});
  const Axis i{"i", 4};
  const Tensor twice = compute("twice", i, x(i) * 2);
  const Tensor whole = compute("whole", i, cast(i32, x(i)));
  const Buffer values = list_of<float>({1.5, 7, -2, 7});
};

TEST_F(Language, EveryFormOfOutputsIsOneList) {
  for (const TensorList& outputs :
       {TensorList(std::tuple{twice, whole}), TensorList(std::pair{twice, whole}),
        TensorList(std::array{twice, whole}), TensorList(std::vector{twice, whole})}) {
    const auto results = interpret(Operator("op", x, outputs), {values});
    EXPECT_TRUE(agrees(results[0], list_of<float>({3, 14, -4, 14})));
    EXPECT_TRUE(agrees(results[1], list_of<int32_t>({1, 7, -2, 7})));
  }
}

TEST_F(Language, OutputsMustBeAsDeclared) {
  const auto declared = [&](const std::vector<TensorSpec>& specs) {
    return Operator("op", x, {twice, whole}, specs);
  };
  const std::string line = line_at(-2);
  EXPECT_THAT(refusal([&] { return declared({{"twice", f32, {4}}}); }),
              says(line, "'op'", "declares 1", "has 2"));
  EXPECT_THAT(refusal([&] { return declared({{"twice", f32, {4}}, {"whole", f32, {4}}}); }),
              says(line, "whole: f32[4]", "whole: i32[4]"));
  EXPECT_THAT(refusal([&] { return declared({{"twice", f32, {2, 2}}, {"whole", i32, {4}}}); }),
              says(line, "f32[2, 2]"));
}

TEST_F(Language, AnOperatorNamesItsMistakesAndTheirLine) {
  EXPECT_THAT(refusal([&] { return Operator("op", {}, twice); }), says(line_at(), "'twice' depends on 'x'"));
  const Tensor again = compute("twice", i, x(i));
  const std::string line = line_at(-1);
  EXPECT_THAT(refusal([&] { return Operator("op", x, {twice, again}); }),
              says("two tensors are named 'twice'", line));
  EXPECT_THAT(refusal([&] { return Operator("op", x, {twice, twice}); }), says("listed twice"));
  EXPECT_THAT(refusal([&] { return Operator("op", x, compute("y", Axis("k", "m"), 0)); }), says("size 'm'"));
  EXPECT_THAT(refusal([&] { return Operator("op", x, compute("y", i, x(i + 1))); }),
              says(line_at(), "x[i + 1]", "reaches 4"));
  EXPECT_THAT(
      refusal([&] { return Operator("op", x, compute("y", {Axis("a", 65536), Axis("b", 32768)}, 0.F)); }),
      says("too large"));
}

TEST_F(Language, AnExpressionNamesItsMistakesAndTheirLine) {
  EXPECT_THAT(refusal([&] { return x(i) + whole(i); }), says(line_at(), "f32 and i32", "cast()"));
  EXPECT_THAT(refusal([&] { return x(i) + i * 0.5; }), says("f32 and f64", "i * 0.5F is f32"));
  EXPECT_THAT(refusal([&] { return whole(i) * 0.5; }), says(line_at(), "0.5 does not fit i32"));
  EXPECT_THAT(refusal([&] { return cast(u8, x(i)) + 256; }), says("256 does not fit u8"));
  EXPECT_THAT(refusal([&] { return x(i, i); }), says(line_at(), "x: f32[4] takes 1 indices, not 2"));
  EXPECT_THAT(refusal([&] { return x(x(i)); }), says(line_at(), "must be an integer"));
  EXPECT_THAT(refusal([&] { return exp(whole(i)); }), says(line_at(), "exp takes floats"));
  EXPECT_THAT(refusal([&] { return compute("y", {}, x(i)); }), says(line_at(), "uses 'i'"));
  EXPECT_THAT(refusal([&] { return Axis("k", -1); }), says(line_at(), "not -1"));
}

TEST_F(Language, TupleReductions) {
  const auto [best, position] = compute({"best", "position"}, {}, argmax(x(i), i));
  const auto [count, mean, variance] = compute({"count", "mean", "variance"}, {}, moments(x(i), i));
  const Operator op("op", x, {best, position, mean, variance});
  const auto results = run_both_ways(op, {values});
  EXPECT_TRUE(agrees(results[0], scalar(7.F)));
  EXPECT_TRUE(agrees(results[1], scalar(1)));
  EXPECT_TRUE(agrees(results[2], scalar(3.375F)));
  EXPECT_TRUE(agrees(results[3], scalar(14.671875F)));
  EXPECT_TRUE(agrees(run_both_ways(op, {list_of<float>({9, 1, NAN, NAN})})[1], scalar(2)));
}

TEST_F(Language, AUsersReducerStepsAllItsPartsTogether) {
  const Reducer fibonacci("fibonacci", {0, 1},
                          [](const Tuple& pair, const Tuple&) { return Tuple{pair[1], pair[0] + pair[1]}; });
  const auto [tenth, eleventh] = compute({"tenth", "eleventh"}, {}, fibonacci({0, 0}, Axis("r", 10)));
  const auto results = run_both_ways(Operator("op", {}, {tenth, eleventh}), {});
  EXPECT_TRUE(agrees(results[0], scalar(55)));
  EXPECT_TRUE(agrees(results[1], scalar(89)));
}

TEST_F(Language, AReductionKeepsItsOrderAndCannotClaimOtherwise) {
  const auto subtract = [](const Tuple& a, const Tuple& b) { return Tuple{a[0] - b[0]}; };
  const Axis r("r", 8);
  const Operator op("op", {}, compute("y", {}, Reducer("subtract", {0}, subtract)({r + 1}, r)));
  EXPECT_TRUE(agrees(run_both_ways(op, {})[0], scalar(-36)));
  EXPECT_THAT(refusal([&] { return Reducer("subtract", {0}, subtract, Order::any); }),
              says(line_at(), "marked Order::any"));
}

TEST_F(Language, RankZeroAndEmptyTensors) {
  const Tensor a = input("a", f32, {"n"});
  const Tensor scale = input("scale", f32, {});
  const Axis k("k", "n");
  const Operator op(
      "op", {a, scale},
      {compute("dot", {}, sum(a(k) * scale(), k)), compute("kept", Axis("one", 1), product(a(k), k)),
       compute("least", {}, min_over(a(k), k)), compute("copy", k, a(k))});
  EXPECT_TRUE(agrees(run_both_ways(op, {list_of<float>({1, 2, 3, 4, 5, 6, 7, 8, 9, 10}), scalar(0.5F)})[0],
                     scalar(27.5F)));
  const auto empty = run_both_ways(op, {Buffer(f32, {0}), scalar(0.5F)});
  EXPECT_TRUE(agrees(empty[0], scalar(0.F)));
  EXPECT_TRUE(agrees(empty[1], list_of<float>({1})));
  EXPECT_TRUE(agrees(empty[2], scalar(INFINITY)));
  EXPECT_EQ(empty[3].shape(), Shape{0});
}

TEST_F(Language, NamedSizesAreCheckedAtEachCall) {
  const Dim n("n");
  const Tensor a = input("a", i32, {n});
  const Tensor b = input("b", i32, {n});
  const Axis k("k", n - 1);
  const Operator op("op", {a, b}, compute("y", k, a(k + 1) - b(k) + n));
  EXPECT_THAT(
      run_both_ways(op, {list_of<int32_t>({1, 5, 9}), list_of<int32_t>({1, 2, 3})})[0].to_vector<int32_t>(),
      ElementsAre(7, 10));
  EXPECT_THAT(fails_both_ways(op, {Buffer(i32, {3}), Buffer(i32, {2})}),
              says("b: i32[n]", "n = 3", "i32[2]"));
  EXPECT_THAT(fails_both_ways(op, {Buffer(i32, {0}), Buffer(i32, {0})}), says("negative extent"));
}

TEST_F(Language, AnIndexFromDataIsCheckedUnlessAGuardKeepsItFromBeingRead) {
  const Expr element = x(whole(i));
  const std::string line = line_at(-1);
  EXPECT_THAT(fails_both_ways(Operator("op", x, compute("y", i, element)), {values}),
              says(line, "index 7", "'x'"));
  const Operator guarded("op", x,
                         compute("y", i, select(whole(i) >= 0 && whole(i) < 4 && element > 0, element, -1)));
  EXPECT_THAT(run_both_ways(guarded, {values})[0].to_vector<float>(), ElementsAre(7, -1, -1, -1));
}

TEST_F(Language, SharedSubtreesCostNothingMore) {
  Expr doubled = x(i);
  for (int step = 0; step < 100; ++step) doubled = doubled + doubled;
  const Operator op("op", x, compute("y", i, doubled));
  EXPECT_EQ(run_both_ways(op, {values})[0].values<float>()[0], 0x1.8p100F);
  EXPECT_LT(to_string(op).size(), 3000);
}

TEST_F(Language, LoopsMayNotReadOrLeaveWhatTheyNeverWrote) {
  const Tensor y = ir::storage("twice", f32, {4});
  const Operator op("op", x, twice);
  const auto run = [&](const Expr& value) {
    return interpret(LoopProgram{op, {y}, stmt::Store{y, {0}, value}}, {values});
  };
  EXPECT_THAT(refusal([&] { return run(y(2)); }),
              says("element [2] of 'twice' is read before it is written"));
  EXPECT_THAT(refusal([&] { return run(x(0)); }), says("element 1 of 'twice' is never written"));
}

TEST_F(Language, ExpressionsPrintExactly) {
  const Expr a = x(i);
  EXPECT_EQ(to_string(a - (a - 0.1F) * -(a + 1e-30F)), "x[i] - (x[i] - 0.1f) * -(x[i] + 1e-30f)");
  EXPECT_EQ(to_string(!(cast(f64, a) < 0.1 || cast(u8, a) / 2 == 3)),
            "not (f64(x[i]) < 0.1 or u8(x[i]) // u8(2) == u8(3))");
  EXPECT_EQ(to_string(i + Axis("i", 4) + Axis("i + 1", 2)), "i + i#2 + `i + 1`");
  const auto large = [&] { return (a + a) * (a + a) * (a + 1); };
  const Expr shared = large();
  EXPECT_EQ(to_string(shared / shared), to_string(large() / large()));
}

TEST_F(Language, OperatorsPrintWithoutTheirLines) {
  const Tensor total = compute("total", {}, sum(x(i), i));
  const Operator op("op", x, script("s", [&](Script& s) {
                      const Array y = s.output("y", f32, {});
                      s.require(total() > 0, "too small");
                      for (const Expr& k : s.range("k", 1, 4)) {
                        s.when(x(k) > y(), [&] { y() = x(k); }).otherwise([&] { s.break_loop(); });
                      }
                      return y;
                    }));
  EXPECT_EQ(to_string(op), R"(operator op(x: f32[4]) -> (y: f32[]):
  total[] = sum(x[i] for i < 4)
    from 0.0f by so_far + next in any order
  script s -> (y: f32[]):
    y[] = 0.0f
    assert 0.0f < total[], "too small"
    for k in (1) + range(3):
      let y = y[]
      if y < x[k]:
        y[] = x[k]
      else:
        break
)");
}

}  // namespace
}  // namespace weft::test
