// Narrows integers to i32, and follows floats as exact fractions.

#include "import/size_arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "weft/dsl/facts.h"
#include "weft/runtime/limits.h"

namespace weft {
namespace {

// An f32 holds every integer below this.
constexpr int64_t widest_exact = int64_t{1} << 24;
constexpr int64_t largest_denominator = 1024;

struct Fraction {
  Expr above;
  int64_t below = 1;

  /// Any other has been rounded, though never past a whole number.
  [[nodiscard]] bool is_exact() const { return std::has_single_bit(static_cast<uint64_t>(below)); }
};

class Narrower {
 public:
  explicit Narrower(std::vector<Expr>& conditions) : conditions_(conditions) {}

  Expr narrowed(const Expr& expr, bool may_saturate);

 private:
  std::optional<Fraction> fraction(const Expr& expr) {
    const std::optional<Fraction> result = unchecked_fraction(expr);
    if (!result || result->below > largest_denominator) return std::nullopt;
    if (result->above.as_integer())
      return std::abs(result->above->integer) < widest_exact ? result : std::nullopt;
    conditions_.push_back(result->above < widest_exact && result->above > -widest_exact);
    return result;
  }

  std::optional<Fraction> unchecked_fraction(const Expr& expr) {
    if (expr->op == Op::constant) {
      for (int64_t below = 1; below <= largest_denominator; below *= 2) {
        const double above = expr->real * static_cast<double>(below);
        if (above == std::trunc(above) && std::abs(above) < widest_exact)
          return Fraction{ir::integer(static_cast<int64_t>(above)), below};
      }
      return std::nullopt;
    }
    if (expr->op == Op::cast && !is_float(expr->args[0].dtype())) {
      const Expr whole = narrowed(expr->args[0], false);
      return whole.defined() && whole.dtype() == i32 ? std::optional(Fraction{whole}) : std::nullopt;
    }
    std::vector<Fraction> args;
    for (const Expr& arg : expr->args) {
      const std::optional<Fraction> part = is_float(arg.dtype()) ? fraction(arg) : std::nullopt;
      if (!part) return std::nullopt;
      args.push_back(*part);
    }
    return args.empty() ? std::nullopt : combined(expr->op, args.front(), args.back());
  }

  static std::optional<Fraction> combined(Op op, const Fraction& a, const Fraction& b) {
    if (op == Op::cast) return a;
    if (op == Op::floor) return Fraction{a.above / a.below};
    if (op == Op::ceil) return Fraction{(a.above - 1) / a.below + 1};
    if (op == Op::negate) return Fraction{-a.above, a.below};
    if (!a.is_exact() || !b.is_exact()) return std::nullopt;
    if (op == Op::multiply) return Fraction{a.above * b.above, a.below * b.below};
    if (op == Op::divide && b.above.as_integer() > 0)
      return Fraction{a.above * b.below, a.below * b.above->integer};
    if (op != Op::add && op != Op::subtract && op != Op::min && op != Op::max) return std::nullopt;
    const int64_t below = std::max(a.below, b.below);
    return Fraction{ir::make(op, i32, {a.above * (below / a.below), b.above * (below / b.below)}), below};
  }

  std::vector<Expr>& conditions_;
};

// The same integer arithmetic on i32 sizes. Undefined for any other arithmetic. A large number saturates
// only where it is just compared or passed on.
Expr Narrower::narrowed(const Expr& expr, bool may_saturate) {
  if (is_float(expr.dtype())) return {};
  if (expr->op == Op::cast && is_float(expr->args[0].dtype()) &&
      (expr.dtype() == i32 || expr.dtype() == i64)) {
    const std::optional<Fraction> value = fraction(expr->args[0]);
    if (!value) return {};
    return select(value->above < 0, -(-value->above / value->below), value->above / value->below);
  }
  if (expr->op == Op::size || (expr->op == Op::constant && expr.dtype() == boolean)) return expr;
  if (expr->op == Op::constant) {
    const int64_t value = expr.dtype() == u64 && expr->integer < 0 ? INT64_MAX : expr->integer;
    const int64_t nearest = std::clamp(value, -max_elements, max_elements);
    return may_saturate || nearest == value ? ir::integer(nearest) : Expr();
  }
  // Other types wrap where sizes do not.
  if (expr.dtype() != boolean && expr.dtype() != i32 && expr.dtype() != i64) return {};
  const bool passes_on = expr->op == Op::min || expr->op == Op::max || expr->op == Op::select;
  std::vector<Expr> args;
  for (const Expr& arg : expr->args) {
    const bool always_loses = arg->op == Op::constant && expr->op == (arg->integer > 0 ? Op::min : Op::max);
    args.push_back(narrowed(arg, expr.dtype() == boolean || always_loses || (passes_on && may_saturate)));
  }
  if (!std::ranges::all_of(args, &Expr::defined)) return {};
  if (expr->op == Op::cast && expr.dtype() == boolean)
    return args[0].dtype() == boolean ? args[0] : args[0] != 0;
  if (expr->op == Op::cast) return args[0].dtype() == boolean ? select(args[0], 1, 0) : args[0];
  if (expr->op == Op::trunc_divide) {
    // `/` rounds down, so both operands are made positive first.
    const Facts facts;
    const Expr divisor = facts.simplify(max(args[1], -args[1]));
    const Expr quotient = select(args[0] < 0, -(-args[0] / divisor), args[0] / divisor);
    return facts.simplify(select(args[1] < 0, -quotient, quotient));
  }
  const Expr result = ir::make(expr->op, expr.dtype() == boolean ? boolean : i32, args);
  return result->is_index ? result : Expr();
}

}  // namespace

Expr as_size_arithmetic(const Expr& expr, std::vector<Expr>& conditions) {
  return Narrower(conditions).narrowed(expr, true);
}

}  // namespace weft
