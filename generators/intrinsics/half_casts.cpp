// Widens halves exactly, and narrows to them with one rounding.

#include "intrinsics/half_casts.h"

#include <bit>

namespace weft {
namespace {

constexpr uint32_t f32_sign = 0x80000000, f32_infinity = 0x7f800000;
constexpr uint32_t f16_sign = 0x8000, f16_infinity = 0x7c00, f16_nan = 0x7e00, f16_least_normal = 0x400;
constexpr uint32_t bf16_quiet_bit = 0x40;
// The fraction bits that each lacks beside f32, and how far the exponents of f16 and f32 lie apart.
constexpr int f16_dropped = 13, bf16_dropped = 16;
constexpr uint32_t f16_rebias = uint32_t{127 - 15} << 23;

constexpr uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

// With halves to even.
Expr without_low_bits(const Expr& bits, int count) {
  return (bits + ((1U << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Expr widened(const Expr& half, bool keeps_f16) {
  if (half.dtype() == f16 && keeps_f16) return cast(f32, half);
  const Expr bits = cast(u32, reinterpret(u16, half));
  if (half.dtype() == bf16) return reinterpret(f32, bits << bf16_dropped);
  const Expr magnitude = bits & (f16_sign - 1);
  const Expr moved = magnitude << f16_dropped;
  const Expr subnormal = reinterpret(u32, cast(f32, cast(i32, magnitude)) * 0x1p-24F);
  const Expr normal = select(magnitude < f16_infinity, moved + f16_rebias, moved | f32_infinity);
  return reinterpret(f32, select(magnitude < f16_least_normal, subnormal, normal) | (bits & f16_sign) << 16);
}

Expr narrowed(DType type, const Expr& x, bool keeps_f16) {
  if (type == f16 && keeps_f16) return cast(f16, x);
  const Expr bits = reinterpret(u32, x);
  const Expr magnitude = bits & (f32_sign - 1);
  const Expr is_number = magnitude <= f32_infinity;
  if (type == bf16) {
    return reinterpret(bf16, cast(u16, select(is_number, without_low_bits(bits, bf16_dropped),
                                              bits >> bf16_dropped | bf16_quiet_bit)));
  }
  // The last place of 0.5 is the spacing of subnormal halves, so a sum with it rounds to that.
  const Expr subnormal = reinterpret(u32, reinterpret(f32, magnitude) + 0.5F) - bits_of(0.5F);
  const Expr normal = min(without_low_bits(magnitude - f16_rebias, f16_dropped), f16_infinity);
  const Expr number = select(magnitude < bits_of(0x1p-14F), subnormal, normal);
  return reinterpret(f16, cast(u16, select(is_number, number, f16_nan) | (bits & f32_sign) >> 16));
}

// An inexact result gets an odd last bit, so that rounding it again gives what rounding `x` would.
Expr rounded_to_odd(const Expr& x) {
  const Expr nearest = cast(f32, x);
  const Expr bits = reinterpret(u32, nearest);
  const Expr kept = abs(cast(f64, nearest));
  return reinterpret(f32, select(abs(x) < kept, (bits - 1) | 1, select(kept < abs(x), bits | 1, bits)));
}

}  // namespace

Expr expand_half_cast(const Expr& node, bool keeps_f16) {
  if (node->op != Op::cast) return node;
  const DType from = node->args[0].dtype();
  const DType to = node.dtype();
  if (!is_half(from) && !is_half(to)) return node;
  const Expr value = is_half(from) ? widened(node->args[0], keeps_f16) : node->args[0];
  if (!is_half(to)) return cast(to, value);
  const bool fits_f32 = from == f32 || size_in_bytes(from) < size_in_bytes(f32);
  return narrowed(to, fits_f32 ? cast(f32, value) : rounded_to_odd(cast(f64, value)), keeps_f16);
}

uint16_t bits_of_half(const Expr& constant) {
  return constant.dtype() == f16 ? Float16(constant->real).bits : BFloat16(constant->real).bits;
}

}  // namespace weft
