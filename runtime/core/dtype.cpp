// The printed names of the element types, and the values of the half-precision ones.

#include "weft/runtime/dtype.h"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

template <DType type>
struct HalfFormat {
  static constexpr int fraction_bits = type == f16 ? 10 : 7;
  static constexpr int bias = type == f16 ? 15 : 127;
  static constexpr int leading_one = 1 << fraction_bits;
  static constexpr int infinity = (2 * bias + 1) * leading_one;
  static constexpr int sign = 0x8000;
};

}  // namespace

std::string to_string(DType type) {
  if (type == boolean) return "bool";
  if (type == bf16) return "bf16";
  const std::string bits = std::to_string(8 * size_in_bytes(type));
  if (is_float(type)) return 'f' + bits;
  return (is_signed_integer(type) ? 'i' : 'u') + bits;
}

template <DType type>
HalfFloat<type>::HalfFloat(double value) {
  using Format = HalfFormat<type>;
  int magnitude = Format::infinity | Format::leading_one / 2;
  if (!std::isnan(value)) {
    const int exponent = std::clamp(std::ilogb(value), 1 - Format::bias, Format::bias);
    // The leading one carries into the exponent.
    const double steps = std::nearbyint(std::scalbn(std::abs(value), Format::fraction_bits - exponent));
    magnitude = static_cast<int>(
        std::min<double>((exponent + Format::bias - 1) * Format::leading_one + steps, Format::infinity));
  }
  bits = static_cast<uint16_t>(std::signbit(value) ? magnitude | Format::sign : magnitude);
}

template <DType type>
HalfFloat<type>::operator float() const {
  using Format = HalfFormat<type>;
  const int magnitude = bits & ~Format::sign;
  const int exponent = std::max(magnitude / Format::leading_one, 1);
  const auto steps = static_cast<float>(magnitude - (exponent - 1) * Format::leading_one);
  float value = std::scalbn(steps, exponent - Format::bias - Format::fraction_bits);
  if (magnitude >= Format::infinity) value = magnitude == Format::infinity ? INFINITY : NAN;
  return bits == magnitude ? value : -value;
}

template struct HalfFloat<f16>;
template struct HalfFloat<bf16>;

void round_to_halves(std::span<const float> values, DType type, void* halves) {
  std::ranges::transform(values, static_cast<uint16_t*>(halves), [&](float value) {
    return type == f16 ? Float16(value).bits : BFloat16(value).bits;
  });
}

}  // namespace weft
