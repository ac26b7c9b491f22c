// The number rules, in the interpreter and in scalar and vector code.

#include <bit>
#include <cstring>

#include "support/both_ways.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/printer.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

const std::vector all_types = {boolean, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64};

template <class T>
std::vector<T> extremes() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::lowest(), Limits::max()};
  for (const int64_t small : {0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, -1, -2, -7})
    values.push_back(static_cast<T>(small));
  if constexpr (std::is_floating_point_v<T>) {
    for (const double value : {-0.0, 0.5, -0.5, 1.5, 2.5, -4.5, 0.3, 300.7, -129.9, 7e4, 0x1p31, -0x1p31, 3e9,
                               -3e9, 0x1p32, 0x1p63, 1e19, -1e19, 0x1p64}) {
      values.push_back(static_cast<T>(value));
    }
    values.insert(values.end(),
                  {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN(), Limits::denorm_min()});
  } else {
    values.insert(values.end(),
                  {static_cast<T>(Limits::lowest() + 1), static_cast<T>(Limits::max() / 2 + 1)});
  }
  return values;
}

std::vector<Expr> every_exact_operation(const Expr& a, const Expr& b) {
  const DType type = a.dtype();
  std::vector<Expr> results = {
      a == b,    a != b,    a<b, a <= b, a> b,   a >= b,    !(a < b), !(a <= b), min(a, b), max(a, b),
      min(a, 1), max(0, a), select(a < b, a, b), is_nan(a), is_inf(a)};
  const auto add = [&](std::initializer_list<Expr> more) { results.insert(results.end(), more); };
  for (const DType to : all_types) {
    add({cast(to, a)});
    if (size_in_bytes(to) == size_in_bytes(type) && to != boolean && type != boolean)
      add({reinterpret(to, a)});
  }
  if (!is_float(type)) add({a & b, a | b, a ^ b, ~a});
  if (type == boolean) {
    add({a && b, a || b, !a});
    return results;
  }
  add({a + b, a - b, a * b, -a, abs(a), a - Expr(a), a * 0, a + 1 > a, clamp(a, 2, 50)});
  for (const Expr& by : {b, constant(type, 0), constant(type, 4), constant(type, 7), cast(type, -1)}) {
    add({a / by, a % by, trunc_div(a, by), trunc_mod(a, by)});
    if (is_integer(type)) add({ceil_div(a, by), a << by, a >> by});
  }
  if (is_float(type)) add({floor(a), ceil(a), round(a), sqrt(a)});
  if (is_integer(type))
    add({popcount(a), pick(a, {b, a, ~b}), (a + b) / 2, a * b / 4, cast(i64, a + b), cast(f32, a - b)});
  return results;
}

// Which of two equal zeros min and max give is left open, as is the sign of a NaN.
template <class T>
bool identical(T a, T b, bool any_zero) {
  return std::memcmp(&a, &b, sizeof(T)) == 0 || (std::isnan(a) && std::isnan(b)) || (any_zero && a == b);
}

class EveryType : public testing::TestWithParam<DType> {};

TEST_P(EveryType, KernelsAgreeWithTheInterpreterAtTheExtremes) {
  const DType type = GetParam();
  const Buffer values = visit_dtype(type, []<class T>(T) { return list_of(extremes<T>()); });
  const Tensor x = input("x", values.type());
  const Axis i("i", x.dim(0));
  const Axis j("j", x.dim(0));
  const Tensor left = compute("left", {i, j}, x(i));
  const std::vector<Expr> operations = every_exact_operation(left(i, j), x(j));
  std::vector<Tensor> outputs;
  Schedule vectorized;
  for (const Expr& operation : operations) {
    outputs.push_back(compute("y" + std::to_string(outputs.size()), {i, j}, operation));
    vectorized = vectorized.vectorize(outputs.back().name(), "j", values.size() % 13 == 0 ? 13 : 16);
  }
  const Operator op("op", x, outputs);
  const std::vector<Buffer> expected = interpret(op, {values});
  for (const Schedule& schedule : {Schedule(), vectorized}) {
    const std::vector<Buffer> actual = jit(op, schedule)({values});
    for (size_t k = 0; k < outputs.size(); ++k) {
      const std::string text = to_string(operations[k]);
      visit_dtype(expected[k].dtype(), [&]<class T>(T) {
        for (size_t at = 0; at < expected[k].size(); ++at) {
          const T got = actual[k].values<T>()[at];
          const T wanted = expected[k].values<T>()[at];
          ASSERT_TRUE(identical(got, wanted, text.starts_with("m")))
              << text << " at " << at / values.size() << ", " << at % values.size() << " is " << +got
              << ", not " << +wanted
              << (schedule.directives().empty() ? " in scalar code" : " in vector code");
        }
      });
    }
  }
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
