#pragma once
// Every operation whose result is exact, on every pair of a type's awkward values.

#include <cstring>

#include "support/both_ways.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/printer.h"

namespace weft::test {

inline const std::vector all_types = {boolean, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64};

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

inline std::vector<Expr> every_exact_operation(const Expr& a, const Expr& b) {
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

using Runner = std::function<std::vector<Buffer>(const Operator&, const Schedule&, const Buffer& input)>;

/// Expects the interpreter's bits from `run`, in scalar and in vector code.
inline void expect_exact_at_the_extremes(DType type, const Runner& run) {
  const Buffer values = visit_dtype(
      type, []<class T>(T) { return list_of(extremes<std::conditional_t<HalfElement<T>, float, T>>()); });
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
    const std::vector<Buffer> actual = run(op, schedule, values);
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

}  // namespace weft::test
