// One row for each operation whose result is a float.

#include "bridge/loose_arithmetic.h"

#include <numbers>

#include "weft/runtime/fail.h"

namespace weft::bridge {

Halide::Expr loose_operation(Op op, const Halide::Type& type, const std::vector<Halide::Expr>& args) {
  namespace hl = Halide::Internal;
  const Halide::Expr& a = args[0];
  const Halide::Expr& b = args.back();
  const Halide::Expr half = hl::make_const(type, 0.5);
  // clang-format off
  switch (op) {
    case Op::cast: return Halide::cast(type, a);
    case Op::reinterpret: return Halide::reinterpret(type, a);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return hl::Div::make(a, b);
    case Op::modulo: return a - b * Halide::floor(hl::Div::make(a, b));
    case Op::trunc_divide: return Halide::trunc(hl::Div::make(a, b));
    case Op::trunc_modulo: return a - b * Halide::trunc(hl::Div::make(a, b));
    // Halide's own give the whole gradient to both sides of a tie.
    case Op::min: return Halide::select(a < b, a, b);
    case Op::max: return Halide::select(a > b, a, b);
    case Op::select: return hl::Select::make(a, args[1], b);
    case Op::negate: return -a;
    case Op::abs: return Halide::abs(a);
    case Op::floor: return Halide::floor(a);
    case Op::ceil: return Halide::ceil(a);
    case Op::round: return Halide::round(a);
    case Op::sqrt: return Halide::sqrt(a);
    case Op::fma: return a * args[1] + b;
    case Op::exp: return Halide::exp(a);
    case Op::exp2: return Halide::exp(a * hl::make_const(type, std::numbers::ln2));
    case Op::expm1: return Halide::exp(a) - 1;
    case Op::log: return Halide::log(a);
    case Op::log1p: return Halide::log(a + 1);
    case Op::tanh: return Halide::tanh(a);
    case Op::erf: return Halide::cast(type, Halide::erf(Halide::cast<float>(a)));
    case Op::sigmoid: return Halide::tanh(a * half) * half + half;
    case Op::sin: return Halide::sin(a);
    case Op::cos: return Halide::cos(a);
    case Op::atan: return Halide::atan(a);
    case Op::atan2: return Halide::atan2(a, b);
    case Op::pow: return Halide::pow(a, b);
    default: internal_error("an operation whose result is a float has no derivative");
  }
  // clang-format on
}

}  // namespace weft::bridge
