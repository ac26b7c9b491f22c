// What each operation gives for each type. The interpreter and constant folding both use this.

#include "ir/arithmetic.h"

#include <cmath>
#include <limits>

#include "weft/runtime/fail.h"

namespace weft {
namespace {

// What x86-64 does: NaN and values out of range become the lowest integer.
template <class Signed>
Signed cut(double value) {
  constexpr Signed lowest = std::numeric_limits<Signed>::min();
  const bool fits = value >= static_cast<double>(lowest) && value < -static_cast<double>(lowest);
  return fits ? static_cast<Signed>(value) : lowest;
}

template <class To, class From>
To convert(From value) {
  if constexpr (HalfElement<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (HalfElement<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (!std::is_floating_point_v<From> || std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_same_v<To, uint64_t>) {
    constexpr double half = 0x1p63;
    return value >= half ? static_cast<To>(cut<int64_t>(value - half)) ^ (To{1} << 63U)
                         : static_cast<To>(cut<int64_t>(value));
  } else if constexpr (std::is_same_v<To, int64_t> || std::is_same_v<To, uint32_t>) {
    return static_cast<To>(cut<int64_t>(value));
  } else {
    return static_cast<To>(cut<int32_t>(value));
  }
}

template <class T>
T shift(Op op, T a, Scalar count) {
  constexpr Scalar width = 8 * sizeof(T);
  const bool negative = std::is_signed_v<T> && pack(a) < 0;
  if (count < 0 || count >= width) return static_cast<T>(op == Op::shift_right && negative ? -1 : 0);
  const auto bits = static_cast<uint64_t>(pack(a));
  if (op == Op::shift_left) return static_cast<T>(bits << count);
  return static_cast<T>(negative ? ~(~bits >> count) : bits >> count);
}

template <class T>
T divide_integers(Op op, T a, T b) {
  const bool wants_quotient = op == Op::divide || op == Op::trunc_divide;
  if (b == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    // The lowest value divided by -1 would trap.
    if (b == -1) return static_cast<T>(wants_quotient ? 0 - static_cast<uint64_t>(pack(a)) : 0);
    if ((op == Op::divide || op == Op::modulo) && a % b != 0 && (a < 0) != (b < 0)) {
      return static_cast<T>(wants_quotient ? (a / b) - 1 : (a % b) + b);
    }
  }
  return static_cast<T>(wants_quotient ? a / b : a % b);
}

template <class T>
T on_integers(Op op, Scalar first, Scalar second) {
  const T a = unpack<T>(first);
  const T b = unpack<T>(second);
  // Unsigned, so that overflow wraps.
  const auto x = static_cast<uint64_t>(first);
  const auto y = static_cast<uint64_t>(second);
  // clang-format off
  switch (op) {
    case Op::add: return static_cast<T>(x + y);
    case Op::subtract: return static_cast<T>(x - y);
    case Op::multiply: return static_cast<T>(x * y);
    case Op::divide: case Op::modulo: case Op::trunc_divide: case Op::trunc_modulo:
      return divide_integers(op, a, b);
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    case Op::logical_not: return static_cast<T>(x == 0);
    case Op::bitwise_and: return static_cast<T>(x & y);
    case Op::bitwise_or: return static_cast<T>(x | y);
    case Op::bitwise_xor: return static_cast<T>(x ^ y);
    case Op::shift_left: case Op::shift_right: return shift(op, a, second);
    case Op::popcount: return static_cast<T>(std::popcount(x << (64 - (8 * sizeof(T)))));
    case Op::negate: return static_cast<T>(0 - x);
    case Op::abs: return static_cast<T>(std::is_signed_v<T> && first < 0 ? 0 - x : x);
    case Op::floor: case Op::ceil: case Op::round: return a;
    default: internal_error("an operation that integers do not have");
  }
  // clang-format on
}

double math(Op op, double a, double b) {
  // clang-format off
  switch (op) {
    case Op::exp: return std::exp(a);
    case Op::log: return std::log(a);
    case Op::tanh: return std::tanh(a);
    case Op::erf: return std::erf(a);
    case Op::sigmoid: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::pow: return std::pow(a, b);
    case Op::exp2: return std::exp2(a);
    case Op::expm1: return std::expm1(a);
    case Op::log1p: return std::log1p(a);
    case Op::atan: return std::atan(a);
    case Op::atan2: return std::atan2(a, b);
    default: internal_error("an operation that floats do not have");
  }
  // clang-format on
}

template <class T>
T floored_remainder(T a, T b) {
  const T rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(T{0}, b);
  return (rest < 0) == (b < 0) ? rest : rest + b;
}

template <class T>
T on_floats(Op op, T a, T b) {
  // clang-format off
  switch (op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::modulo: return floored_remainder(a, b);
    case Op::trunc_divide: return std::trunc(a / b);
    case Op::trunc_modulo: return std::fmod(a, b);
    case Op::min: return a < b || std::isnan(a) ? a : b;
    case Op::max: return a > b || std::isnan(a) ? a : b;
    case Op::negate: return -a;
    case Op::abs: return std::abs(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::nearbyint(a);
    case Op::sqrt: return std::sqrt(a);
    default: return static_cast<T>(math(op, a, b));
  }
  // clang-format on
}

template <class T>
Scalar apply(Op op, DType result, Scalar first, Scalar second) {
  const T a = unpack<T>(first);
  const T b = unpack<T>(second);
  // clang-format off
  switch (op) {
    case Op::cast: return visit_dtype(result, [&]<class To>(To) { return pack(convert<To>(a)); });
    case Op::reinterpret: return visit_dtype(result, [&]<class To>(To) { return pack(unpack<To>(first)); });
    case Op::equal: return pack(a == b);
    case Op::not_equal: return pack(a != b);
    case Op::less: return pack(a < b);
    case Op::less_equal: return pack(a <= b);
    default: break;
  }
  // clang-format on
  if constexpr (HalfElement<T>) {
    internal_error("arithmetic on a storage type");
  } else if constexpr (std::is_floating_point_v<T>) {
    return pack(on_floats(op, a, b));
  } else {
    return pack(on_integers<T>(op, first, second));
  }
}

}  // namespace

Scalar value_of_constant(const Expr& constant) {
  if (!is_float(constant->dtype)) return constant->integer;
  return visit_dtype(constant->dtype, [&]<class T>(T) { return pack(static_cast<T>(constant->real)); });
}

Expr constant_of(Scalar value, DType type) {
  if (!is_float(type)) return ir::integer(value, type);
  return visit_dtype(type, [&]<class T>(T) { return ir::real(static_cast<double>(unpack<T>(value)), type); });
}

Arithmetic arithmetic_on(DType operand) {
  return visit_dtype(operand, []<class T>(T) -> Arithmetic { return &apply<T>; });
}

}  // namespace weft
