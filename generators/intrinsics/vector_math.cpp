// Math functions in f32, by range reduction and polynomials.
// The polynomials come from tools/fit_vector_math.py, lowest power first.

#include "intrinsics/vector_math.h"

#include <array>
#include <limits>
#include <numbers>
#include <ranges>

namespace weft {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr uint32_t sign_bit = 0x80000000;
// The layouts of f32 and f64.
constexpr int mantissa_bits = 23;
constexpr uint32_t mantissa_mask = (1U << mantissa_bits) - 1;
constexpr int exponent_bias = 127;
constexpr int wide_mantissa_bits = 52;
constexpr int wide_exponent_bias = 1023;

// Adding one of these rounds a small number to an integer, and leaves that integer in the sum's lowest bits.
constexpr float rounder = 0x1.8p23F;
constexpr double wide_rounder = 0x1.8p52;

// ln 2 in two parts. The first is so short that its product with any exponent is exact.
constexpr float ln2_high = 0x1.62e4p-1F;
constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);

// Beyond these, exp rounds to zero or infinity.
constexpr float exp_underflow = -104;
constexpr float exp_overflow = 89;
// Above these, the functions round to 1.
constexpr float sigmoid_saturation = 20;
constexpr float tanh_saturation = 10;
constexpr float erf_saturation = 4;
// Below this, expm1(x) and log1p(x) round to x.
constexpr float negligible = 0x1p-25F;

Expr bits(const Expr& x) { return reinterpret(u32, x); }
Expr from_bits(const Expr& x) { return reinterpret(f32, x); }
Expr with_sign_of(const Expr& x, const Expr& magnitude) {
  return from_bits(bits(abs(magnitude)) | (bits(x) & sign_bit));
}

// Unlike min and max, these are one instruction each. NaN passes through.
Expr at_least(const Expr& x, const Expr& low) { return select(x < low, low, x); }
Expr at_most(const Expr& x, const Expr& high) { return select(high < x, high, x); }

Expr polynomial(const Expr& x, const std::vector<double>& coefficients) {
  Expr sum = ir::real(coefficients.back(), x.dtype());
  for (size_t power = coefficients.size() - 1; power-- > 0;) {
    sum = sum * x + ir::real(coefficients[power], x.dtype());
  }
  return sum;
}

// The integer n nearest to x / ln 2, or with a `sign` of -1 to -x / ln 2. The sign goes into the constants,
// because LLVM turns the negation of a clamped value into a compare and a blend.
struct Exponent {
  float sign;
  Expr value;
  Expr biased;  // Its lowest nine bits hold n + bias.

  Exponent(const Expr& x, float bias, float sign_of_x = 1) : sign(sign_of_x) {
    const Expr sum = x * (sign * std::numbers::log2e_v<float>)+(rounder + bias);
    value = sum - (rounder + bias);
    biased = bits(sum);
  }
};

// exp(sign * x) / 2^n
Expr exp_mantissa(const Expr& x, const Exponent& n) {
  const Expr rest = n.value * (n.sign * -ln2_low) + (n.value * (n.sign * -ln2_high) + x);
  return polynomial(rest, {1, n.sign * 0.999999702, 0.499991477, n.sign * 0.166676536, 0.0418981574,
                           n.sign * 0.00828920305});
}

// `mantissa * 2^n`, for an `n` with twice the bias. The power comes in two halves, since it may be out of
// range.
Expr scaled(const Expr& mantissa, const Expr& biased) {
  const Expr half = biased >> 1;
  return mantissa * from_bits(half << mantissa_bits) * from_bits((biased - half) << mantissa_bits);
}

Expr exp_f32(const Expr& argument) {
  // Masked attention scores land here by the thousand, and arithmetic that underflows is slow on many CPUs.
  const Expr vanishes = argument < exp_underflow;
  const Expr x = select(vanishes, 0.0F, at_most(argument, exp_overflow));
  const Exponent n(x, 2 * exponent_bias);
  return select(vanishes, 0.0F, scaled(exp_mantissa(x, n), n.biased));
}

// 2^x for x from -1/2 to 1/2.
Expr exp2_of_fraction(const Expr& x) {
  return polynomial(x, {1.0000000005541683, 0.69314720573726507, 0.24022646890624608, 0.055503287769694237,
                        0.0096184889580525172, 0.0013399931217847908, 0.00015345811760892583});
}

Expr exp2_f32(const Expr& argument) {
  constexpr float underflow = -151, overflow = 129;
  const Expr vanishes = argument < underflow;
  const Expr x = select(vanishes, 0.0F, at_most(argument, overflow));
  const Expr sum = x + (rounder + 2 * exponent_bias);
  return select(vanishes, 0.0F,
                scaled(exp2_of_fraction(x - (sum - (rounder + 2 * exponent_bias))), bits(sum)));
}

Expr sigmoid_f32(const Expr& x) {
  // Both sides of the quotient are scaled down, so that exp cannot overflow.
  constexpr int scale_exponent = 32;
  constexpr float scale = 1.0F / (uint64_t{1} << scale_exponent);
  const Expr clamped = at_most(at_least(x, exp_underflow), sigmoid_saturation);
  const Exponent n(clamped, exponent_bias - scale_exponent, -1);
  return scale / (exp_mantissa(clamped, n) * from_bits(n.biased << mantissa_bits) + scale);
}

// exp(x) - 1 for x within ln 2 / 2 of 0.
Expr expm1_of_small(const Expr& x) {
  return polynomial(x, {0.49999997, 0.166665465, 0.0416674353, 0.00836625881, 0.00138706458}) * (x * x) + x;
}

// exp(x) - 1 for x from -80 to 0.
Expr expm1_of_negative(const Expr& x) {
  const Exponent n(x, exponent_bias);
  const Expr scale = from_bits(n.biased << mantissa_bits);
  return expm1_of_small(n.value * -std::numbers::ln2_v<float> + x) * scale + (scale - 1.0F);
}

Expr expm1_f32(const Expr& argument) {
  const Expr x = at_least(at_most(argument, exp_overflow), -sigmoid_saturation);
  // Half of 2^n, which is itself out of range for the largest results.
  const Exponent n(x, exponent_bias - 1);
  const Expr half = from_bits(n.biased << mantissa_bits);
  const Expr rest = n.value * -ln2_low + (n.value * -ln2_high + x);
  return select(abs(x) < negligible, x, (expm1_of_small(rest) * half + (half - 0.5F)) * 2.0F);
}

Expr tanh_f32(const Expr& x) {
  const Expr below_one = expm1_of_negative(at_most(abs(x), tanh_saturation) * -2.0F);
  return with_sign_of(x, below_one / (below_one + 2.0F));
}

// erf(a) = 1 - exp(log(erfc(a))), and that logarithm is close to a polynomial.
Expr erf_f32(const Expr& x) {
  const Expr a = at_most(abs(x), erf_saturation);
  const Expr slope = polynomial(a, {-0.128379166, -0.636619568, -0.102776304, 0.0191478226, 0.000169503255,
                                    -0.00167567318, 0.000637359801, -0.000118859614, 9.38767334e-06});
  return with_sign_of(x, expm1_of_negative(slope * a - a));
}

// With a polynomial for each of 16 pieces, which takes a third of the multiply-adds.
Expr erf_in_pieces(const Expr& x) {
  constexpr float step = 17.0F / 64;
  static const std::vector<std::array<double, table_entries>> by_power = {
      {0, 0.292823255, 0.547528446, 0.740236998, 0.867058277, 0.939653337, 0.975797713, 0.99145031,
       0.997345984, 0.999277413, 0.999827683, 0.999964058, 0.999993443, 0.999998987, 0.999999881, 1},
      {1.12837923, 1.05150843, 0.850914001, 0.59796232, 0.364902884, 0.193373099, 0.088987723, 0.0355614498,
       0.0123408204, 0.00371898082, 0.000973238086, 0.000221171693, 4.36470873e-05, 7.47990862e-06,
       1.11314716e-06, 0},
      {-1.3881765e-05, -0.279305786, -0.452041775, -0.476503611, -0.387714237, -0.256820142, -0.141823545,
       -0.0661324784, -0.0262299739, -0.0088998368, -0.00257850881, -0.00064435188, -0.000136203467,
       -3.89507804e-05, -1.56520473e-05, 0},
      {-0.375612736, -0.301080197, -0.123559803, 0.05381402, 0.152992204, 0.162939951, 0.121027566,
       0.0701102093, 0.033037696, 0.0129298009, 0.00425337907, 0.00118501834, 0.000281058397, 5.69557924e-05,
       9.88842748e-06, 0},
      {-0.00604704116, 0.132282555, 0.18232128, 0.137156963, 0.0484234691, -0.0223968606, -0.0489251651,
       -0.0424693115, -0.0260692574, -0.0120300027, -0.00520019606, -0.00163959141, -0.000572700577,
       0.000649100577, 0.000632364303, 0},
      {0.134688035, 0.077791065, -0.000795278407, -0.0591854863, -0.0659720004, -0.0369663648, -0.00517014647,
       0.0109461611, 0.0124471113, 0.00807357486, 0.00382837071, 0.00142869924, 0.000433422421,
       0.000108812186, 2.28552581e-05, 0}};
  const Expr a = at_most(abs(x), (table_entries - 1) * step);
  const Expr sum = a * (1 / step) + rounder;
  const Expr rest = (sum - rounder) * -step + a;
  Expr total;
  for (const auto& table : by_power | std::views::reverse) {
    std::vector<Expr> args = {reinterpret(i32, sum) & (table_entries - 1)};
    for (const double entry : table) args.push_back(ir::real(entry, f32));
    const Expr coefficient = ir::make(Op::pick, f32, args);
    total = total.defined() ? total * rest + coefficient : coefficient;
  }
  return with_sign_of(x, total);
}

// A positive finite x as mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
struct Decomposed {
  Expr mantissa, exponent;

  explicit Decomposed(const Expr& x) {
    constexpr uint32_t root_of_half = 0x3f3504f3;
    const Expr is_denormal = x < std::numeric_limits<float>::min();
    const Expr above = bits(select(is_denormal, x * 0x1p23F, x)) - root_of_half;
    mantissa = from_bits((above & mantissa_mask) + root_of_half);
    exponent = cast(f32, reinterpret(i32, above) >> mantissa_bits) - select(is_denormal, 23.0F, 0.0F);
  }
};

Expr log_f32(const Expr& x) {
  const Decomposed parts(x);
  const Expr f = parts.mantissa - 1.0F;
  const Expr tail = polynomial(f, {-0.499999911, 0.333339453, -0.250017732, 0.199622348, -0.165703952,
                                   0.149165004, -0.143071741, 0.0873768106});
  const Expr ordinary = parts.exponent * ln2_high + ((tail * (f * f) + parts.exponent * ln2_low) + f);
  return select(x > 0.0F, select(x < infinity, ordinary, x), select(x == 0.0F, -infinity, not_a_number));
}

// What the sum with 1 has lost comes back through the logarithm's slope.
Expr log1p_f32(const Expr& x) {
  const Expr sum = x + 1.0F;
  const Expr lost = select(sum > 0.0F && sum < infinity, (x - (sum - 1.0F)) / sum, 0.0F);
  return select(abs(x) < negligible, x, log_f32(sum) + lost);
}

// For x from 0 to 1.
Expr atan_of_ratio(const Expr& x) {
  const Expr square = x * x;
  return polynomial(square, {-0.333331525, 0.199937686, -0.142110243, 0.106658928, -0.0755199343,
                             0.0432094261, -0.0163665209, 0.00292035984}) *
             (square * x) +
         x;
}

// `whole - angle`, with the part of `whole` that an f32 cannot hold.
Expr angle_from(double whole, const Expr& angle) {
  const auto high = static_cast<float>(whole);
  return high - (angle - static_cast<float>(whole - high));
}

Expr atan_f32(const Expr& x) {
  const Expr is_steep = 1.0F < abs(x);
  const Expr angle = atan_of_ratio(select(is_steep, 1.0F / abs(x), abs(x)));
  return with_sign_of(x, select(is_steep, angle_from(std::numbers::pi / 2, angle), angle));
}

Expr atan2_f32(const Expr& y, const Expr& x) {
  const Expr is_steep = abs(x) < abs(y);
  const Expr ratio = select(is_steep, abs(x), abs(y)) / select(is_steep, abs(y), abs(x));
  // Two zeros or two infinities have no quotient.
  const Expr angle = atan_of_ratio(select(abs(x) == abs(y), select(x == 0.0F, 0.0F, 1.0F), ratio));
  const Expr acute = select(is_steep, angle_from(std::numbers::pi / 2, angle), angle);
  return with_sign_of(y, select(reinterpret(i32, x) < 0, angle_from(std::numbers::pi, acute), acute));
}

// sin(x + 2 pi phase) for x of at least 0. The angle is reduced exactly, in turns, however large it is.
Expr shifted_sine(const Expr& x, double phase) {
  // 1 / (2 pi), in pieces so short that all products but the last are exact.
  constexpr std::array pieces = {0x1.45f306ep-3,  -0x1.b1bbeadp-34,  -0x1.80f62a1p-64,
                                 0x1.1f534dep-94, -0x1.f924eb5p-125, -0x1.9b0ef1bef806cp-156};
  const Expr wide = cast(f64, x);
  std::vector<Expr> fractions;
  Expr rough = phase;
  for (const double piece : pieces) {
    const Expr turns = wide * piece;
    fractions.push_back(piece == pieces.back() ? turns : turns - round(turns));
    rough = rough + fractions.back();
  }
  // Summed again from the nearest zero of the sine, so that what cancels does so before anything is rounded.
  const Expr half_turns = round(rough * 2.0);
  Expr rest = half_turns * -0.5 + phase;
  for (const Expr& fraction : fractions) rest = rest + fraction;

  const Expr sine =
      rest * polynomial(rest * rest, {6.2831852736772928, -41.341677402023784, 81.602224143789542,
                                      -76.574786577059015, 39.709085603114097});
  return from_bits(bits(cast(f32, sine)) ^ (bits(cast(f32, half_turns) + rounder) << 31));
}

Expr sin_f32(const Expr& x) { return from_bits(bits(shifted_sine(abs(x), 0)) ^ (bits(x) & sign_bit)); }

// 2^(y log2 x) for x of at least 0. In f64, since y multiplies the error of the logarithm.
Expr power_of_magnitude(const Expr& x, const Expr& y) {
  const Decomposed parts(x);
  const Expr mantissa = cast(f64, parts.mantissa);
  const Expr s = (mantissa - 1.0) / (mantissa + 1.0);
  const Expr series = polynomial(s * s, {2.8853900817900899, 0.96179667332806373, 0.57708358811665184,
                                         0.41167250965966812, 0.34073427199460793});
  const Expr exponent = select(x == 0.0F, -infinity, select(x < infinity, parts.exponent, x));
  constexpr double limit = 200;  // Past the exponents of f32, and within those of f64.
  const Expr z = at_least(at_most((series * s + cast(f64, exponent)) * cast(f64, y), limit), -limit);

  const Expr sum = z + (wide_rounder + wide_exponent_bias);
  const Expr fraction = exp2_of_fraction(z - (sum - (wide_rounder + wide_exponent_bias)));
  return cast(f32, fraction * reinterpret(f64, reinterpret(u64, sum) << wide_mantissa_bits));
}

Expr pow_f32(const Expr& x, const Expr& y) {
  if (y->op == Op::constant) {
    if (y->real == -1) return 1.0F / x;
    if (y->real == 1) return x;
    if (y->real == 2) return x * x;
    if (y->real == 3) return x * x * x;
  }
  const Expr is_whole = round(y) == y;
  const Expr is_odd = is_whole && round(y * 0.5F) != y * 0.5F;
  const Expr magnitude = power_of_magnitude(abs(x), y);
  const Expr power = select(is_odd, with_sign_of(x, magnitude), magnitude);
  const Expr is_one = y == 0.0F || x == 1.0F || (x == -1.0F && abs(y) == infinity);
  const Expr is_complex = x < 0.0F && x > -infinity && !is_whole;
  return select(is_one, 1.0F, select(is_complex, not_a_number, power));
}

}  // namespace

Expr expand_math(const Expr& call, bool has_tables) {
  if (call.dtype() != f32 || call->args.empty()) return {};
  const Expr& x = call->args[0];
  // clang-format off
  switch (call->op) {
    case Op::exp: return exp_f32(x);
    case Op::log: return log_f32(x);
    case Op::tanh: return tanh_f32(x);
    case Op::erf: return has_tables ? erf_in_pieces(x) : erf_f32(x);
    case Op::sigmoid: return sigmoid_f32(x);
    case Op::sin: return sin_f32(x);
    case Op::cos: return shifted_sine(abs(x), 0.25);
    case Op::pow: return pow_f32(x, call->args[1]);
    case Op::exp2: return exp2_f32(x);
    case Op::expm1: return expm1_f32(x);
    case Op::log1p: return log1p_f32(x);
    case Op::atan: return atan_f32(x);
    case Op::atan2: return atan2_f32(x, call->args[1]);
    default: return {};
  }
  // clang-format on
}

}  // namespace weft
