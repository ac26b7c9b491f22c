// Scripts as stages: their arguments and outputs, and how they compose.

#include "support/scripting.h"

namespace weft::test {
namespace {

using Floats = std::vector<float>;

TEST(ScriptStage, NamedSizesAreBoundWhenItRuns) {
  const Tensor a = input("a", f32, {"n"});
  const Tensor b = input("b", f32, {"m"});
  const Operator outer("outer", {a, b}, script("product", [&](Script& s) {
                         const Array c = s.output("c", a.dtype(), {a.dim(0), b.dim(0)});
                         for (const Expr& i : s.range("i", a.dim(0))) {
                           for (const Expr& j : s.range("j", b.dim(0))) {
                             s.require(i < c.dim(0) && j < c.dim(1), "out of range");
                             c(i, j) = a(i) * b(j);
                           }
                         }
                         return c;
                       }));
  const std::vector<Buffer> inputs = {random_buffer({f32, {99}}, 1), random_buffer({f32, {101}}, 2)};
  const Buffer c = run_both_ways(outer, inputs)[0];
  EXPECT_EQ(c.shape(), (Shape{99, 101}));
  EXPECT_EQ(c.values<float>()[98 * 101 + 7], inputs[0].values<float>()[98] * inputs[1].values<float>()[7]);
}

TEST(ScriptStage, AnOutputsExtentIsArithmeticOnSizes) {
  EXPECT_THAT(run_ints({3, 6, 9, 0, 30, 1}, Dim("n") - 3,
                       [](Script& s, const Tensor& x, const Array& y) {
                         const int taps = 3;
                         for (const Expr& i : s.range("i", y.dim(0))) {
                           Var sum = s.var("sum", 0);
                           for (const Expr& j : s.range("j", taps)) sum += x(i + j);
                           y(i) = sum / taps;
                         }
                       }),
              ElementsAre(6, 5, 13));
}

TEST(ScriptStage, EveryFormOfReturnGivesTheSameOutputs) {
  const Tensor x = input("x", f32, {2});
  const auto expect_outputs = [&](const auto& pack) {
    const Operator op("op", x, script("s", [&](Script& s) {
                        const Array rows = s.output("rows", f32, {1, 2}, -1);
                        const Array count = s.output("count", i32, {});
                        rows(0, 0) = x(1);
                        count() = 1;
                        return pack(count, rows);
                      }));
    const auto results = run_both_ways(op, {list_of<float>({3, 4})});
    EXPECT_TRUE(agrees(results[0], scalar(1)));
    EXPECT_TRUE(agrees(results[1], Buffer::of<float>({1, 2}, {4, -1})));
  };
  expect_outputs([](const Array& a, const Array& b) { return std::tuple{a, b}; });
  expect_outputs([](const Array& a, const Array& b) { return std::pair{a, b}; });
  expect_outputs([](const Array& a, const Array& b) { return std::array{a, b}; });
  expect_outputs([](const Array& a, const Array& b) { return std::vector{a, b}; });
}

TEST(ScriptStage, HoldsEveryType) {
  const Tensor x = input("x", f64, {});
  const std::vector types = {boolean, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64};
  const Operator op("op", x, script("s", [&](Script& s) {
                      std::vector<Array> outputs;
                      for (const DType type : types) {
                        outputs.push_back(s.output("as_" + to_string(type), type, {3}, highest(type)));
                        const Var value = s.var("value", cast(type, x()));
                        outputs.back()(0) = value;
                        outputs.back()(1) = lowest(type);
                      }
                      return outputs;
                    }));
  const auto results = run_both_ways(op, {scalar(100.5)});
  for (size_t i = 0; i < types.size(); ++i) {
    visit_dtype(types[i], [&]<class T>(T) {
      using Limits = std::numeric_limits<T>;
      const T most = Limits::has_infinity ? Limits::infinity() : Limits::max();
      const T least = Limits::has_infinity ? static_cast<T>(-most) : Limits::lowest();
      EXPECT_TRUE(agrees(results[i], list_of<T>({static_cast<T>(100.5), least, most}), 0));
    });
  }
}

TEST(ScriptStage, HasTheMathFunctions) {
  const Tensor x = input("x", f32, {});
  const Operator op("op", x, script("s", [&](Script& s) {
                      const Array y = s.output("y", f32, {10});
                      const Expr v = x();
                      const std::vector<Expr> values = {sqrt(v),
                                                        log(v),
                                                        exp(v),
                                                        tanh(v),
                                                        sigmoid(v),
                                                        pow(v, 1.5F),
                                                        round(v),
                                                        min(v, 1),
                                                        cast(f32, popcount(cast(i32, v) + 5)),
                                                        cast(f32, ceil_div(cast(i32, v) + 5, 2))};
                      for (size_t i = 0; i < values.size(); ++i) y(i) = values[i];
                      return y;
                    }));
  EXPECT_TRUE(agrees(
      run_both_ways(op, {scalar(2.5F)})[0],
      list_of<float>({1.5811388, 0.9162907, 12.182494, 0.9866143, 0.9241418, 3.952847, 2, 1, 3, 4}), 1e-6));
}

TEST(ScriptStage, ConstantsAndListsComeFromCpp) {
  const std::vector<Floats> weights = {{1, 2}, {0, 0}, {5, 6}};
  std::vector<Tensor> parts;
  for (size_t i = 0; i < weights.size(); ++i) parts.push_back(input("part" + std::to_string(i), f32, {2}));
  const Operator op("op", parts, script("s", [&](Script& s) {
                      const Array y = s.output("y", f32, {2});
                      for (size_t i = 0; i < parts.size(); ++i) {
                        for (int j = 0; j < 2 && weights[i][j] != 0; ++j) {
                          const Var term = s.var("term", parts[i](j) * weights[i][j]);
                          y(j) += term;
                        }
                      }
                      return y;
                    }));
  const auto results =
      run_both_ways(op, {list_of<float>({1, 1}), list_of<float>({NAN, NAN}), list_of<float>({10, 100})});
  EXPECT_THAT(results[0].to_vector<float>(), ElementsAre(51, 602));
}

TEST(ScriptStage, FeedsAndIsFedByOtherStages) {
  const Tensor x = input("x", i32, {4});
  const Axis i("i", 4);
  const Tensor shifted = compute("shifted", i, x(i) - 1);
  const auto [flat, square] = script("first", [&](Script& s) {
    const Array same = s.output("flat", i32, {4});
    const Array tens = s.output("square", i32, {2, 2});
    for (const Expr& k : s.range("k", 4)) {
      same(k) = shifted(k);
      tens(k / 2, k % 2) = 10 * shifted(k);
    }
    return std::pair{same, tens};
  });
  const Tensor second = script("second", [&, a = square, b = flat](Script& s) {
    const Array y = s.output("both", i32, {4});
    for (const Expr& k : s.range("k", 4)) y(k) = a(k / 2, k % 2) - b(k);
    return y;
  });
  const Operator op("op", x, {compute("plus_one", i, square(i / 2, i % 2) + 1), second});
  const auto results = run_both_ways(op, {list_of<int32_t>({2, 3, 4, 5})});
  EXPECT_THAT(results[0].to_vector<int32_t>(), ElementsAre(11, 21, 31, 41));
  EXPECT_THAT(results[1].to_vector<int32_t>(), ElementsAre(9, 18, 27, 36));
}

TEST(ScriptStage, CallsAnotherScript) {
  const auto up_to = [](Script& s, const auto& values, const Expr& limit) {
    const Array copy = s.output("copy", values.dtype(), values.shape(), -1);
    for (const Expr& i : s.range("i", values.dim(0))) {
      s.when(values(i) > limit, [&] { s.stop(); });
      copy(i) = values(i);
    }
    return copy;
  };
  EXPECT_THAT(run_ints({1, 2, 3}, "n",
                       [&](Script& s, const Tensor& x, const Array& y) {
                         for (const Expr& iteration : s.range("iteration", 3)) {
                           const Array again = s.call(up_to, s.call(up_to, x, iteration + 1), Expr(2));
                           for (const Expr& i : s.range("i", again.dim(0))) y(i) += again(i);
                         }
                       }),
              ElementsAre(3, 3, -3));

  const Tensor x = input("x", i32, {2});
  const Operator alone("alone", x, script("s", [&](Script& s) { return up_to(s, x, Expr(5)); }));
  EXPECT_THAT(run_both_ways(alone, {list_of<int32_t>({5, 6})})[0].to_vector<int32_t>(), ElementsAre(5, -1));
}

}  // namespace
}  // namespace weft::test
