// The number rules, in the interpreter and in scalar and vector code.

#include "support/every_operation.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/printer.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

class EveryType : public testing::TestWithParam<DType> {};

TEST_P(EveryType, KernelsAgreeWithTheInterpreterAtTheExtremes) {
  expect_exact_at_the_extremes(GetParam(), [](const Operator& op, const Schedule& schedule,
                                              const Buffer& input) { return jit(op, schedule)({input}); });
}

INSTANTIATE_TEST_SUITE_P(Numbers, EveryType, testing::ValuesIn(all_types),
                         [](const auto& info) { return to_string(info.param); });

// What `function` gives for each of `values`, as text that shows the type too.
template <class T>
std::string mapped(const std::vector<T>& values, const std::function<Expr(const Expr&)>& function) {
  std::string text;
  for (const T value : values)
    text += (text.empty() ? "" : " ") + to_string(evaluate(function(constant(dtype_of<T>(), value))));
  return text;
}

using E = const Expr&;

TEST(Numbers, IntegerDivisionRoundsDownUnlessAskedNotTo) {
  const std::vector values = {-2, -1, 0, 1};
  EXPECT_EQ(mapped(values, [](E x) { return x / 3; }), "-1 -1 0 0");
  EXPECT_EQ(mapped(values, [](E x) { return x % 3; }), "1 2 0 1");
  EXPECT_EQ(mapped(values, [](E x) { return x % -3; }), "-2 -1 0 -2");
  EXPECT_EQ(mapped(values, [](E x) { return trunc_mod(x, 3); }), "-2 -1 0 1");
  EXPECT_EQ(mapped(values, [](E x) { return trunc_div(7, x); }), "-3 -7 0 7");
  EXPECT_EQ(mapped(values, [](E x) { return ceil_div(7, x); }), "-3 -7 0 7");
  EXPECT_EQ(mapped(values, [](E x) { return 7 % x; }), "-1 0 0 0");
}

TEST(Numbers, IntegersWrapAndShiftEveryBitOut) {
  const std::vector<int8_t> values = {-128, 127};
  EXPECT_EQ(mapped(values, [](E x) { return x + 1; }), "i8(-127) i8(-128)");
  EXPECT_EQ(mapped(values, [](E x) { return x / -1; }), "i8(-128) i8(-127)");
  EXPECT_EQ(mapped(values, [](E x) { return abs(x); }), "i8(-128) i8(127)");
  EXPECT_EQ(mapped(values, [](E x) { return popcount(x); }), "i8(1) i8(7)");
  EXPECT_EQ(mapped<int32_t>({-1, 3, 31, 32}, [](E count) { return -9 >> count; }), "-1 -2 -1 -1");
  EXPECT_EQ(mapped<int32_t>({-1, 3, 31, 32}, [](E count) { return 1 << count; }), "0 8 -2147483648 0");
}

TEST(Numbers, FloatsFollowNumPy) {
  EXPECT_EQ(mapped<float>({0.5, 1.5, 2.5, -4.5}, [](E x) { return round(x); }), "0.0f 2.0f 2.0f -4.0f");
  EXPECT_EQ(mapped<double>({5.5, -5.5, 4}, [](E x) { return x % -2; }), "-0.5 -1.5 -0.0");
  EXPECT_EQ(mapped<double>({5.5, -5.5}, [](E x) { return trunc_mod(x, -2); }), "1.5 -1.5");
  EXPECT_EQ(mapped<float>({NAN, -1}, [](E x) { return is_nan(max(0, x)) && is_nan(min(x, 0)); }),
            "true false");
  const std::vector<float> wild = {-1.9, 300.7, 3e9, NAN};
  EXPECT_EQ(mapped(wild, [](E x) { return cast(i32, x); }), "-1 300 -2147483648 -2147483648");
  EXPECT_EQ(mapped(wild, [](E x) { return cast(u8, x); }), "u8(255) u8(44) u8(0) u8(0)");
  EXPECT_EQ(mapped(wild, [](E x) { return cast(u32, x); }),
            "u32(4294967295) u32(300) u32(3000000000) u32(0)");
  EXPECT_EQ(mapped<float>({-0.0, 0.1, NAN}, [](E x) { return cast(boolean, x); }), "false true true");
  EXPECT_EQ(mapped<double>({1e19}, [](E x) { return cast(u64, x); }), "u64(10000000000000000000)");
}

TEST(Numbers, AMaximumOverNaNsIsNaN) {
  const Tensor x = input("x", f32, {"n"});
  const Axis r("r", "n");
  const Operator op("op", x, compute("y", {}, max_over(x(r), r)));
  std::vector<float> one_nan(100, 1);
  one_nan[37] = NAN;
  for (const std::vector<float>& values : {std::vector<float>{NAN, NAN}, one_nan}) {
    EXPECT_TRUE(agrees(run_both_ways(op, {list_of(values)})[0], scalar(NAN)));
  }
}

TEST(Numbers, TanhSaturates) {
  const Tensor x = input("x", f32, {3});
  const Axis i("i", 3);
  EXPECT_THAT(jit(Operator("op", x, compute("y", i, tanh(x(i)))))({list_of<float>({-50, 0, 50})})[0]
                  .to_vector<float>(),
              ElementsAre(-1, 0, 1));
}

}  // namespace
}  // namespace weft::test
