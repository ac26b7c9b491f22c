// Rounds wider floats to the values of float16 and bfloat16.

#include "import/half_precision.h"

#include <cmath>
#include <limits>

#include "reader/element_types.h"
#include "weft/operators/elementwise.h"

namespace weft {
namespace {

struct Format {
  int digits;  ///< Of the significand, in bits.
  int largest_exponent;
};

Format format_of(int64_t element_type) {
  return element_type == onnx_float16 ? Format{11, 15} : Format{8, 127};
}

// Rounds once, in the type of `x`, with halves to even.
Expr rounded(const Expr& x, int64_t element_type) {
  const auto [digits, largest_exponent] = format_of(element_type);
  const DType bits_type = x.dtype() == f32 ? i32 : i64;
  const int dropped =
      (x.dtype() == f32 ? std::numeric_limits<float>::digits : std::numeric_limits<double>::digits) - digits;
  const int64_t unit = int64_t{1} << dropped;
  const Expr magnitude = abs(x);

  const Expr bits = reinterpret(bits_type, magnitude);
  const Expr normal = reinterpret(x.dtype(), (bits + (unit / 2 - 1) + ((bits >> dropped) & 1)) & -unit);
  // Below the normal range the spacing is fixed, and a sum with a number of that spacing rounds to it.
  const double least_normal = std::ldexp(1.0, 1 - largest_exponent);
  const double spacer = least_normal * static_cast<double>(unit);
  const Expr nearest = select(magnitude < least_normal, (magnitude + spacer) - spacer, normal);

  const Expr finite = select(nearest > largest_half(element_type), highest(x.dtype()), nearest);
  const Expr sign = reinterpret(bits_type, x) & lowest(bits_type);
  return select(is_nan(x), x, reinterpret(x.dtype(), reinterpret(bits_type, finite) | sign));
}

}  // namespace

bool is_half_precision(int64_t element_type) {
  return element_type == onnx_float16 || element_type == onnx_bfloat16;
}

double largest_half(int64_t element_type) {
  const auto [digits, largest_exponent] = format_of(element_type);
  return std::ldexp(2 - std::ldexp(1.0, 1 - digits), largest_exponent);
}

Operator round_to_half(const SymbolicType& x, int64_t element_type) {
  const auto rule = [&](const ops::Elements& each) {
    return cast(f32, rounded(is_float(x.dtype) ? each[0] : cast(f64, each[0]), element_type));
  };
  return ops::map(half_rounding_kind, {x}, rule, {{"to", element_type}});
}

}  // namespace weft
