// Widening, saturating and rounding operations, against 128-bit arithmetic.

#include "weft/dsl/integer_math.h"

#include <algorithm>

#include "support/both_ways.h"
#include "support/extremes.h"
#include "weft/dsl/compute.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
__extension__ using Exact = __int128;

template <class T>
T saturated(Exact value) {
  return static_cast<T>(
      std::clamp<Exact>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

Exact rounded_shift(Exact value, int count) { return (value + (Exact{1} << count >> 1)) >> count; }

Exact element(const Buffer& buffer, size_t i) {
  return visit_dtype(buffer.dtype(), [&]<class T>(T) { return static_cast<Exact>(buffer.values<T>()[i]); });
}

template <class T>
void check_against_exact_arithmetic() {
  constexpr int count = 203;
  constexpr int bits = 8 * sizeof(T);
  const TensorType type = {dtype_of<T>(), {count}};
  const Tensor a = input("a", type);
  const Tensor b = input("b", type);
  const Axis i("i", count);
  using Reference = Exact (*)(Exact, Exact);
  std::vector<std::pair<Expr, Reference>> cases = {
      {saturating_add(a(i), b(i)), [](Exact x, Exact y) -> Exact { return saturated<T>(x + y); }},
      {saturating_sub(a(i), b(i)), [](Exact x, Exact y) -> Exact { return saturated<T>(x - y); }},
      {saturating_cast(i8, a(i)), [](Exact x, Exact) -> Exact { return saturated<int8_t>(x); }},
      {saturating_cast(u32, a(i)), [](Exact x, Exact) -> Exact { return saturated<uint32_t>(x); }},
      {saturating_cast(i64, a(i)), [](Exact x, Exact) -> Exact { return saturated<int64_t>(x); }},
      {rounding_halving_add(a(i), b(i)), [](Exact x, Exact y) { return rounded_shift(x + y, 1); }},
      {rounding_shift_right(a(i), b(i) & (bits - 1)),
       [](Exact x, Exact y) { return rounded_shift(x, static_cast<int>(y & (bits - 1))); }},
  };
  if (bits < 64) {
    cases.emplace_back(widen(a(i)), [](Exact x, Exact) { return x; });
    cases.emplace_back(widening_add(a(i), b(i)), [](Exact x, Exact y) { return x + y; });
    cases.emplace_back(widening_sub(a(i), b(i)), [](Exact x, Exact y) { return x - y; });
    cases.emplace_back(widening_mul(a(i), b(i)), [](Exact x, Exact y) { return x * y; });
    cases.emplace_back(rounding_mul_shift_right(a(i), b(i), bits - 1), [](Exact x, Exact y) -> Exact {
      return saturated<T>(rounded_shift(x * y, bits - 1));
    });
  }
  TensorList outputs;
  for (const auto& each : cases)
    outputs.push_back(compute("y" + std::to_string(outputs.size()), i, each.first));
  const std::vector<Buffer> inputs = {extreme_buffer(type, 1), extreme_buffer(type, 2)};
  const std::vector<Buffer> results = run_both_ways(Operator("all", {a, b}, outputs), inputs);
  for (size_t k = 0; k < cases.size(); ++k) {
    for (size_t at = 0; at < count; ++at) {
      ASSERT_TRUE(element(results[k], at) == cases[k].second(element(inputs[0], at), element(inputs[1], at)))
          << to_string(type.dtype) << ", case " << k << ", element " << at;
    }
  }
}

Buffer mapped(const std::vector<float>& values, const std::function<Expr(const Expr&)>& function) {
  const Tensor x = input("x", list_of(values).type());
  const Axis i("i", values.size());
  return run_both_ways(Operator("map", x, compute("y", i, function(x(i)))), {list_of(values)})[0];
}

TEST(IntegerMath, MatchesExactArithmetic) {
  check_against_exact_arithmetic<int8_t>();
  check_against_exact_arithmetic<uint8_t>();
  check_against_exact_arithmetic<int16_t>();
  check_against_exact_arithmetic<int32_t>();
  check_against_exact_arithmetic<uint32_t>();
  check_against_exact_arithmetic<int64_t>();
  check_against_exact_arithmetic<uint64_t>();
}

TEST(IntegerMath, MixedSignsWidenToSigned) {
  const Expr product = widening_mul(constant(u8, 255), constant(i8, -128));
  EXPECT_EQ(product.dtype(), i16);
  EXPECT_EQ(product.as_integer(), -32640);
}

TEST(IntegerMath, FloatsSaturate) {
  const Buffer y = mapped({NAN, INFINITY, -INFINITY, 2147483648.0F, -3e9F, -1.9F},
                          [](const Expr& x) { return saturating_cast(i32, x); });
  EXPECT_THAT(y.to_vector<int32_t>(), ElementsAre(0, INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN, -1));
}

TEST(IntegerMath, HalvesRoundToEvenBeforeAnOddZeroPointIsAdded) {
  const Buffer y = mapped({0.5F, 1.5F, 2.5F, -0.5F, -1.5F, 124.4F, 124.6F, 1e30F, -131.4F, -INFINITY, NAN},
                          [](const Expr& x) { return round_and_saturate(x, constant(i8, 3)); });
  EXPECT_THAT(y.to_vector<int8_t>(), ElementsAre(3, 5, 5, 3, 1, 127, 127, 127, -128, -128, -128));
}

TEST(IntegerMath, RefusesWrongTypes) {
  EXPECT_THAT(refusal([] { return widen(constant(i64, 1)); }), says("cannot widen i64", line_at()));
  EXPECT_THAT(refusal([] { return widening_mul(constant(u8, 1), constant(i16, 1)); }),
              says("one size, not u8 and i16"));
  EXPECT_THAT(refusal([] { return saturating_add(constant(u8, 1), constant(i8, 1)); }), says("one type"));
  EXPECT_THAT(refusal([] { return saturating_sub(1.0F, 1); }), says("takes integers, not f32"));
  EXPECT_THAT(refusal([] { return rounding_shift_right(constant(u8, 1), 8); }), says("from 0 to 7, not 8"));
  EXPECT_THAT(refusal([] { return round_and_saturate(1.0F, 0); }), says("8 or 16 bits, not f32 and i32"));
}

}  // namespace
}  // namespace weft::test
