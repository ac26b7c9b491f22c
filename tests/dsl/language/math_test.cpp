// The error bounds of docs/language.md. WEFT_MATH_SAMPLES sets how many floats each function is tried on.

#include <bit>

#include <iostream>

#include "support/both_ways.h"
#include "weft/dsl/compute.h"

namespace weft::test {
namespace {

using E = const Expr&;

struct Function {
  const char* name;
  Expr (*weft)(E, E);
  double (*exact)(double, double);
  double bound;  // In units of the last place.
};

const std::vector<Function> functions = {
    {"exp", [](E x, E) { return exp(x); }, [](double x, double) { return std::exp(x); }, 2.5},
    {"log", [](E x, E) { return log(x); }, [](double x, double) { return std::log(x); }, 1.5},
    {"tanh", [](E x, E) { return tanh(x); }, [](double x, double) { return std::tanh(x); }, 3},
    {"erf", [](E x, E) { return erf(x); }, [](double x, double) { return std::erf(x); }, 2.5},
    {"sigmoid", [](E x, E) { return sigmoid(x); }, [](double x, double) { return 1 / (1 + std::exp(-x)); },
     4},
    {"sin", [](E x, E) { return sin(x); }, [](double x, double) { return std::sin(x); }, 1},
    {"cos", [](E x, E) { return cos(x); }, [](double x, double) { return std::cos(x); }, 1},
    {"pow", [](E x, E y) { return pow(x, y); }, [](double x, double y) { return std::pow(x, y); }, 1},
    {"rsqrt", [](E x, E) { return rsqrt(x); }, [](double x, double) { return 1 / std::sqrt(x); }, 1.5},
    {"exp2", [](E x, E) { return exp2(x); }, [](double x, double) { return std::exp2(x); }, 1.5},
    {"expm1", [](E x, E) { return expm1(x); }, [](double x, double) { return std::expm1(x); }, 2},
    {"log1p", [](E x, E) { return log1p(x); }, [](double x, double) { return std::log1p(x); }, 2},
    {"atan", [](E x, E) { return atan(x); }, [](double x, double) { return std::atan(x); }, 2},
    {"atan2", [](E y, E x) { return atan2(y, x); }, [](double y, double x) { return std::atan2(y, x); }, 2},
    {"fma", [](E x, E y) { return fma(x, y, x); }, [](double x, double y) { return std::fma(x, y, x); }, 0.5},
    {"cube", [](E x, E) { return pow(x, 3); }, [](double x, double) { return x * x * x; }, 1.5},
};

// NaNs, infinities and the sign of a zero must be right; anything else is a matter of degree.
double error_of(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact)) return std::isnan(actual) ? 0 : INFINITY;
  if (std::isnan(actual) || std::signbit(actual) != std::signbit(exact)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : INFINITY;
  constexpr int mantissa_bits = 23, least_exponent = -126;  // Of f32.
  return std::ldexp(std::abs(actual - exact), mantissa_bits - std::max(std::ilogb(exact), least_exponent));
}

// Each special value with each, and then floats that are evenly spaced by their bits.
std::vector<Buffer> arguments(uint64_t count) {
  std::vector<float> special;
  // The last ones lie closest to multiples of pi / 2, and at the ends of exp's range.
  for (const float value :
       {0.F, 0.5F, 1.F, 2.F, 3.F, 1e-45F, 1e-38F, 3.4028235e38F, INFINITY, NAN, 0x1p24F, 0x1p23F + 1,
        3.1415927F, 0x1.f37c8ap95F, 0x1.f37c8ap96F, 0x1.47d0fep34F, 88.72283F, 88.72284F, 103.9F}) {
    special.insert(special.end(), {value, -value});
  }
  std::vector<float> x;
  std::vector<float> y;
  for (const float first : special) {
    x.insert(x.end(), special.size(), first);
    y.insert(y.end(), special.begin(), special.end());
  }
  std::mt19937 random(1);
  std::uniform_real_distribution<float> result_exponent(-155, 135);
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += (UINT32_MAX / count) | 1U) {
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    const float power = result_exponent(random) / std::log2(std::abs(x.back()));
    y.push_back(x.back() < 0 ? std::round(power) : power);
  }
  return {list_of(x), list_of(y)};
}

class MathFunction : public testing::TestWithParam<Function> {};

TEST_P(MathFunction, HoldsItsErrorBound) {
  const Function& function = GetParam();

  static const std::vector<Buffer> inputs = arguments(setting("WEFT_MATH_SAMPLES", 300'000));
  const Tensor x = input("x", f32, {"n"});
  const Tensor y = input("y", f32, {"n"});
  const Axis i("i", "n");
  const Operator op("op", {x, y}, compute("z", i, function.weft(x(i), y(i))));

  // SSE4.1 has no fused multiply-add, and AVX2 none of the tables of AVX-512.
  std::vector<Buffer> results = {jit(op)(inputs)[0], jit(op, Schedule())(inputs)[0]};
  if (cpu_supports(InstructionSet::avx2)) results.push_back(jit(op, Target::parse("avx2"))(inputs)[0]);
  if (cpu_supports(InstructionSet::sse41)) results.push_back(jit(op, Target::parse("sse4.1"))(inputs)[0]);
  const auto floats = [](const Buffer& buffer) { return static_cast<const float*>(buffer.data()); };
  const float* first = floats(inputs[0]);
  const float* second = floats(inputs[1]);
  double worst = 0;
  size_t worst_at = 0;
  for (size_t at = 0; at < inputs[0].size(); ++at) {
    const double exact = function.exact(first[at], second[at]);
    for (const Buffer& result : results) {
      if (const double error = error_of(floats(result)[at], exact); error > worst) {
        worst = error;
        worst_at = at;
      }
    }
  }
  EXPECT_LE(worst, function.bound) << "at " << first[worst_at] << ", " << second[worst_at];
  std::cout << function.name << ": " << worst << " ulp\n";
}

TEST(Pick, AmongSixteenConstantsAtAnyWidth) {
  const Tensor x = input("x", i32, {48});
  const Axis i("i", 48);
  std::vector<Expr> entries;
  entries.reserve(16);
  for (int entry = 0; entry < 16; ++entry) entries.emplace_back(static_cast<float>(entry * entry) + 0.5F);
  const Operator op("op", x, compute("y", i, pick(x(i), entries)));
  std::vector<int32_t> indices = {INT32_MIN, INT32_MAX};
  while (indices.size() < 48) indices.push_back(static_cast<int32_t>(indices.size()) - 20);
  std::vector<float> expected;
  expected.reserve(indices.size());
  for (const int32_t index : indices)
    expected.push_back(index < 0 || index > 15 ? 225.5F : static_cast<float>(index * index) + 0.5F);
  const Operator counting("op", x, compute("y", i, pick(i - 20, entries)));
  for (const int lanes : {1, 5, 16, 24, 48}) {
    EXPECT_EQ(jit(counting, Schedule().vectorize("y", "i", lanes))({list_of(indices)})[0].to_vector<float>(),
              expected);
    EXPECT_EQ(jit(op, Schedule().vectorize("y", "i", lanes))({list_of(indices)})[0].to_vector<float>(),
              expected)
        << lanes;
  }
}

TEST_P(MathFunction, IsLibmsInF64) {
  const Function& function = GetParam();
  const Tensor x = input("x", f64, {9});
  const Axis i("i", 9);
  const std::vector<double> values = {0.3, -0.7, 2.5, -30, 700, 1e-310, INFINITY, -INFINITY, NAN};
  const Buffer result =
      jit(Operator("op", x, compute("y", i, function.weft(x(i), 0.25))))({list_of(values)})[0];
  for (size_t at = 0; at < values.size(); ++at) {
    EXPECT_THAT(result.values<double>()[at], testing::NanSensitiveDoubleEq(function.exact(values[at], 0.25)))
        << values[at];
  }
}

INSTANTIATE_TEST_SUITE_P(Math, MathFunction, testing::ValuesIn(functions),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace weft::test
