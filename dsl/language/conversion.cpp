// Casts, constants, constant folding, and the choice of one type for several operands.

#include "language/conversion.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

bool fits(const Expr& integer, DType type) {
  return visit_dtype(type, [&]<class T>(T) {
    if constexpr (is_float(dtype_of<T>())) {
      return true;
    } else if constexpr (std::is_same_v<T, bool>) {
      return integer->integer == 0 || integer->integer == 1;
    } else {
      return integer.dtype() == u64 ? std::in_range<T>(static_cast<uint64_t>(integer->integer))
                                    : std::in_range<T>(integer->integer);
    }
  });
}

bool adapts_to(const Expr& value, DType type) {
  if (value.dtype() == type) return true;
  if (value->is_literal) return is_float(value.dtype()) ? is_float(type) : fits(value, type);
  return value->is_index && value.dtype() == i32 && (type == i64 || is_float(type));
}

// The types to try, in order. Those of literals come last, so they win only if no other operand's type fits.
std::vector<DType> candidate_types(const std::vector<Expr>& values) {
  std::vector<DType> fixed;
  std::vector<DType> literal;
  for (const Expr& value : values) (value->is_literal ? literal : fixed).push_back(value.dtype());
  std::ranges::sort(literal, std::greater());
  if (fixed.empty() && !is_float(literal.front()) && literal.front() != boolean) fixed.push_back(i32);
  fixed.insert(fixed.end(), literal.begin(), literal.end());
  return fixed;
}

Expr as_literal(const Expr& constant) {
  ExprNode node = *constant.node();
  node.is_literal = true;
  return ir::make(std::move(node));
}

}  // namespace

Expr Expr::literal(DType type, int64_t integer, double real) {
  return ir::make({.dtype = type, .integer = integer, .real = real, .is_literal = true});
}

DType Expr::dtype() const { return require_defined(*this, {})->dtype; }

std::optional<int64_t> Expr::as_integer() const {
  if (!defined() || node_->op != Op::constant || is_float(node_->dtype)) return std::nullopt;
  return node_->integer;
}

const Expr& require_defined(const Expr& expr, const SourceLocation& where) {
  if (!expr.defined()) fail_at(where, "an Expr is used before it is given a value");
  return expr;
}

std::vector<Expr> unify(std::string_view what, std::vector<Expr> values, const SourceLocation& where) {
  for (const Expr& value : values) require_defined(value, where);
  const std::vector<DType> candidates = candidate_types(values);
  for (const DType type : candidates) {
    if (!std::ranges::all_of(values, [&](const Expr& value) { return adapts_to(value, type); })) continue;
    for (Expr& value : values) {
      if (value.dtype() != type) value = make_folded(Op::cast, type, {value}, where);
    }
    return values;
  }
  const DType wanted = candidates.front();
  const Expr& odd =
      *std::ranges::find_if(values, [&](const Expr& value) { return !adapts_to(value, wanted); });
  if (odd->is_literal) {
    fail_at(where, "{}: the literal {} does not fit {}; cast() the other operand", what, to_string(odd),
            to_string(wanted));
  }
  // The user may not know where the f64 came from, so the message names a likely source.
  const bool mixes_floats =
      is_float(wanted) && is_float(odd.dtype()) && (wanted == f64 || odd.dtype() == f64);
  fail_at(where, "{} needs operands of one type, but has {} and {}; cast() one of them{}", what,
          to_string(wanted), to_string(odd.dtype()),
          mixes_floats ? ". An index with a C++ double, as in i * 0.5, is f64; i * 0.5F is f32" : "");
}

Expr make_folded(Op op, DType type, std::vector<Expr> args, const SourceLocation& where) {
  const Expr expr = ir::make({.op = op, .dtype = type, .args = std::move(args), .where = where});
  if (!std::ranges::all_of(expr->args, [](const Expr& arg) { return arg->op == Op::constant; })) return expr;
  if (expr->is_index && (op == Op::add || op == Op::subtract || op == Op::multiply)) {
    const int64_t a = expr->args[0]->integer, b = expr->args[1]->integer;
    const int64_t exact = op == Op::multiply ? a * b : a + (op == Op::add ? b : -b);
    if (!std::in_range<int32_t>(exact))
      fail_at(where, "{} is {}, which is too large for 32-bit index arithmetic", to_string(expr), exact);
    if (!expr->args[0]->is_literal || !expr->args[1]->is_literal) return ir::integer(exact);
  }
  const Expr value = evaluate(expr);
  const Expr folded = is_float(type) ? ir::real(value->real, type) : ir::integer(value->integer, type);
  const bool of_literals = std::ranges::all_of(expr->args, [](const Expr& arg) { return arg->is_literal; });
  return of_literals ? as_literal(folded) : folded;
}

Expr constant(DType type, const Operand& value) {
  const Expr& given = require_defined(value.expr, value.where);
  if (given->op != Op::constant) fail_at(value.where, "constant() needs a number, not {}", to_string(given));
  const Expr converted = cast(type, given);
  const bool exact =
      is_float(given.dtype()) ? cast(given.dtype(), converted)->real == given->real : fits(given, type);
  if (!is_float(type) && !exact)
    fail_at(value.where, "{} does not fit {}", to_string(given), to_string(type));
  return converted;
}

Expr lowest(DType type) {
  if (is_float(type)) return ir::real(-std::numeric_limits<double>::infinity(), type);
  return visit_dtype(type, [&]<class T>(T) { return constant(type, +std::numeric_limits<T>::lowest()); });
}

Expr highest(DType type) {
  if (is_float(type)) return ir::real(std::numeric_limits<double>::infinity(), type);
  return visit_dtype(type, [&]<class T>(T) { return constant(type, +std::numeric_limits<T>::max()); });
}

Expr cast(DType type, const Operand& value) {
  const Expr& given = require_defined(value.expr, value.where);
  if (given->op == Op::constant) {
    const Expr result = make_folded(Op::cast, type, {given}, value.where);
    return is_float(type) ? ir::real(result->real, type) : ir::integer(result->integer, type);
  }
  // Casting an index expression to i32 makes it data, whose arithmetic wraps.
  if (given.dtype() == type && !(type == i32 && given->is_index)) return given;
  return make_folded(Op::cast, type, {given}, value.where);
}

Expr reinterpret(DType type, const Operand& value) {
  const DType from = require_defined(value.expr, value.where).dtype();
  if (size_in_bytes(from) != size_in_bytes(type) || from == boolean || type == boolean) {
    fail_at(value.where, "reinterpret needs two number types of one size, not {} and {}", to_string(from),
            to_string(type));
  }
  // Not folded: a constant would lose the bits of a NaN.
  return from == type ? value.expr : ir::make(Op::reinterpret, type, {value.expr});
}

}  // namespace weft
