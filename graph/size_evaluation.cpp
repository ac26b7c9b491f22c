#include "size_evaluation.h"

#include <algorithm>

#include "weft/dsl/ir.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

int64_t floor_divide(int64_t a, int64_t b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

int64_t evaluate_sizes(const Expr& expr, const Counts& counts) {
  const auto arg = [&](size_t i) { return evaluate_sizes(expr->args[i], counts); };
  // clang-format off
  switch (expr->op) {
    case Op::constant: return expr->integer;
    case Op::size: return counts.at(expr->name);
    case Op::cast: return arg(0);
    case Op::negate: return -arg(0);
    case Op::abs: return std::abs(arg(0));
    case Op::logical_not: return arg(0) == 0;
    case Op::logical_and: return arg(0) != 0 && arg(1) != 0;
    case Op::logical_or: return arg(0) != 0 || arg(1) != 0;
    case Op::select: return arg(arg(0) != 0 ? 1 : 2);
    default: break;
  }
  const int64_t a = arg(0);
  const int64_t b = arg(1);
  switch (expr->op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return floor_divide(a, b);
    case Op::modulo: return b == 0 ? 0 : a - floor_divide(a, b) * b;
    case Op::trunc_divide: return b == 0 ? 0 : a / b;
    case Op::trunc_modulo: return b == 0 ? 0 : a % b;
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

}  // namespace weft
