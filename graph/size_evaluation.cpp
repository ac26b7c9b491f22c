#include "size_evaluation.h"

#include <algorithm>
#include <cmath>

#include "weft/dsl/ir.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// An operator's size checks are written in f64, which also holds every i32 exactly.
double value_of(const Expr& expr, const Counts& counts) {
  const auto arg = [&](size_t i) { return value_of(expr->args[i], counts); };
  const bool whole = !is_float(expr->dtype);
  // clang-format off
  switch (expr->op) {
    case Op::constant: return whole ? static_cast<double>(expr->integer) : expr->real;
    case Op::size: return static_cast<double>(counts.at(expr->name));
    case Op::cast: return whole ? std::trunc(arg(0)) : arg(0);
    case Op::negate: return -arg(0);
    case Op::abs: return std::abs(arg(0));
    case Op::floor: return std::floor(arg(0));
    case Op::logical_not: return arg(0) == 0;
    case Op::logical_and: return arg(0) != 0 && arg(1) != 0;
    case Op::logical_or: return arg(0) != 0 || arg(1) != 0;
    case Op::select: return arg(arg(0) != 0 ? 1 : 2);
    default: break;
  }
  if (expr->args.size() != 2) internal_error("an extent uses an operation that sizes do not have");
  const double a = arg(0);
  const double b = arg(1);
  const double quotient = b == 0 ? 0 : a / b;
  switch (expr->op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return whole ? std::floor(quotient) : quotient;
    case Op::modulo: return b == 0 ? 0 : a - std::floor(quotient) * b;
    case Op::trunc_divide: return std::trunc(quotient);
    case Op::trunc_modulo: return b == 0 ? 0 : std::fmod(a, b);
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    default: internal_error("an extent uses an operation that sizes do not have");
  }
  // clang-format on
}

}  // namespace

int64_t evaluate_sizes(const Expr& expr, const Counts& counts) {
  return static_cast<int64_t>(value_of(expr, counts));
}

}  // namespace weft
