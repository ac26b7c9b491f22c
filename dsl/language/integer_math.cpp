// Widening, saturating and rounding arithmetic, composed from the basic operations.

#include "weft/dsl/integer_math.h"

#include <cmath>

#include "weft/dsl/ir.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

int bits_of(DType type) { return 8 * size_in_bytes(type); }

// Without the sign bit.
int value_bits(DType type) { return bits_of(type) - (is_signed_integer(type) ? 1 : 0); }

void require_integer(const char* function, const Operand& x) {
  if (!is_integer(x.expr.dtype())) {
    fail_at(x.where, "{} takes integers, not {}", function, to_string(x.expr.dtype()));
  }
}

DType twice_the_size(const char* function, const Operand& x, bool is_signed) {
  require_integer(function, x);
  switch (bits_of(x.expr.dtype())) {
    case 8:
      return is_signed ? i16 : u16;
    case 16:
      return is_signed ? i32 : u32;
    case 32:
      return is_signed ? i64 : u64;
    default:
      fail_at(x.where, "{} cannot widen {}: no integer is wider", function, to_string(x.expr.dtype()));
  }
}

struct Operands {
  Expr a, b;
};

Operands of_one_size(const char* function, const Operand& a, const Operand& b) {
  require_integer(function, a);
  require_integer(function, b);
  if (b.expr->is_literal) return {a.expr, constant(a.expr.dtype(), b)};
  if (a.expr->is_literal) return {constant(b.expr.dtype(), a), b.expr};
  if (bits_of(a.expr.dtype()) != bits_of(b.expr.dtype())) {
    fail_at(a.where, "{} takes integers of one size, not {} and {}", function, to_string(a.expr.dtype()),
            to_string(b.expr.dtype()));
  }
  return {a.expr, b.expr};
}

Operands of_one_type(const char* function, const Operand& a, const Operand& b) {
  Operands both = of_one_size(function, a, b);
  if (both.a.dtype() != both.b.dtype()) {
    fail_at(a.where, "{} takes integers of one type, not {} and {}", function, to_string(both.a.dtype()),
            to_string(both.b.dtype()));
  }
  return both;
}

Operands widened(const char* function, const Operand& a, const Operand& b, bool may_be_negative = false) {
  const Operands both = of_one_size(function, a, b);
  const bool is_signed =
      may_be_negative || is_signed_integer(both.a.dtype()) || is_signed_integer(both.b.dtype());
  const DType wide = twice_the_size(function, {both.a, a.where}, is_signed);
  return {cast(wide, both.a), cast(wide, both.b)};
}

}  // namespace

Expr widen(const Operand& x) {
  return cast(twice_the_size("widen", x, is_signed_integer(x.expr.dtype())), x);
}

Expr widening_add(const Operand& a, const Operand& b) {
  const Operands wide = widened("widening_add", a, b);
  return wide.a + wide.b;
}

Expr widening_sub(const Operand& a, const Operand& b) {
  const Operands wide = widened("widening_sub", a, b, true);
  return wide.a - wide.b;
}

Expr widening_mul(const Operand& a, const Operand& b) {
  const Operands wide = widened("widening_mul", a, b);
  return wide.a * wide.b;
}

Expr saturating_cast(DType type, const Operand& x) {
  const DType from = x.expr.dtype();
  if (!is_integer(type)) fail_at(x.where, "saturating_cast gives an integer, not {}", to_string(type));
  if (is_float(from)) {
    const double past_highest = std::ldexp(1.0, value_bits(type));
    const Expr inside = select(x.expr <= cast(from, lowest(type)), lowest(type), cast(type, x));
    return select(is_nan(x), 0, select(x.expr >= past_highest, highest(type), inside));
  }
  Expr value = x.expr;
  if (is_signed_integer(from) && (is_unsigned_integer(type) || bits_of(type) < bits_of(from))) {
    value = max(value, cast(from, lowest(type)));
  }
  if (from != boolean && value_bits(type) < value_bits(from)) value = min(value, cast(from, highest(type)));
  return cast(type, value);
}

// LLVM turns these forms into one instruction for narrow types. An i64 cannot widen, so it is clamped first.
Expr saturating_add(const Operand& a, const Operand& b) {
  const auto [x, y] = of_one_type("saturating_add", a, b);
  const DType type = x.dtype();
  if (is_unsigned_integer(type)) return min(x, ~y) + y;
  if (type != i64) return saturating_cast(type, widening_add(x, y));
  return clamp(x, lowest(type) - min(y, 0), highest(type) - max(y, 0)) + y;
}

Expr saturating_sub(const Operand& a, const Operand& b) {
  const auto [x, y] = of_one_type("saturating_sub", a, b);
  const DType type = x.dtype();
  if (is_unsigned_integer(type)) return max(x, y) - y;
  if (type != i64) return saturating_cast(type, widening_sub(x, y));
  return clamp(x, lowest(type) + max(y, 0), highest(type) + min(y, 0)) - y;
}

Expr rounding_shift_right(const Operand& x, const Operand& count) {
  require_integer("rounding_shift_right", x);
  require_integer("rounding_shift_right", count);
  const DType type = x.expr.dtype();
  if (const auto known = count.expr.as_integer(); known && (*known < 0 || *known >= bits_of(type))) {
    fail_at(count.where, "a rounding shift of {} takes a count from 0 to {}, not {}", to_string(type),
            bits_of(type) - 1, *known);
  }
  // Adding a half first could overflow, so the last bit shifted out is added afterwards.
  const Expr by = cast(type, count);
  return (x.expr >> by) + select(by == 0, 0, (x.expr >> (by - 1)) & 1);
}

Expr rounding_halving_add(const Operand& a, const Operand& b) {
  const auto [x, y] = of_one_type("rounding_halving_add", a, b);
  return (x | y) - ((x ^ y) >> 1);
}

Expr rounding_mul_shift_right(const Operand& a, const Operand& b, const Operand& count) {
  const DType type = of_one_type("rounding_mul_shift_right", a, b).a.dtype();
  const Operands wide = widened("rounding_mul_shift_right", a, b);
  return saturating_cast(type, rounding_shift_right(wide.a * wide.b, count));
}

Expr round_and_saturate(const Operand& x, const Operand& zero_point) {
  const DType real = x.expr.dtype();
  const DType type = zero_point.expr.dtype();
  if (!is_float(real) || !is_integer(type) || bits_of(type) > 16) {
    fail_at(x.where, "round_and_saturate takes a float and an integer of 8 or 16 bits, not {} and {}",
            to_string(real), to_string(type));
  }
  const Expr zero = cast(i32, zero_point);
  const Expr low = cast(real, cast(i32, lowest(type)) - zero);
  const Expr high = cast(real, cast(i32, highest(type)) - zero);
  const Expr above = select(x.expr > low, x, low);
  const Expr within = select(above < high, above, high);
  // Floats this large have no fraction, so the sum is rounded, and its low bits hold the integer.
  const double rounder = real == f32 ? 0x1.8p23 : 0x1.8p52;
  return cast(type, cast(i32, reinterpret(real == f32 ? i32 : i64, within + rounder)) + zero);
}

}  // namespace weft
