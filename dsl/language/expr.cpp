// The builders of expressions. Each checks the types of its operands.

#include "weft/dsl/expr.h"

#include "language/conversion.h"
#include "language/ragged.h"
#include "script/lazy_operands.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/rewriting.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

struct Domain {
  bool (*has)(DType);
  const char* name;
};

constexpr Domain anything{[](DType) { return true; }, ""};
constexpr Domain numbers{[](DType type) { return type != boolean; }, "numbers"};
constexpr Domain integers{is_integer, "integers"};
constexpr Domain floats{is_float, "floats"};
constexpr Domain bits{[](DType type) { return !is_float(type); }, "integers or bools"};
constexpr Domain bools{[](DType type) { return type == boolean; }, "bools"};

std::vector<Expr> operands(std::string_view what, const Domain& domain, std::vector<Expr> values,
                           const SourceLocation& where) {
  for (const Expr& value : values) {
    if (const DType type = require_defined(value, where).dtype(); is_half(type))
      fail_at(where, "{} cannot take {}, which is only a storage type; cast() it to f32", what,
              to_string(type));
  }
  values = unify(what, std::move(values), where);
  const DType type = values[0].dtype();
  if (!domain.has(type)) fail_at(where, "{} takes {}, not {}", what, domain.name, to_string(type));
  return values;
}

Expr unary(Op op, std::string_view what, const Domain& domain, const Operand& a) {
  std::vector<Expr> args = operands(what, domain, {a.expr}, a.where);
  const DType type = args[0].dtype();
  return make_folded(op, type, std::move(args), a.where);
}

Expr binary(Op op, std::string_view what, const Domain& domain, const Operand& a, const Operand& b) {
  std::vector<Expr> args = operands(what, domain, {a.expr, b.expr}, a.where);
  const DType type = args[0].dtype();
  return make_folded(op, type, std::move(args), a.where);
}

Expr comparison(Op op, std::string_view what, const Operand& a, const Operand& b) {
  return make_folded(op, boolean, operands(what, anything, {a.expr, b.expr}, a.where), a.where);
}

Expr rounding(Op op, std::string_view what, const Operand& x) {
  return is_integer(require_defined(x.expr, x.where).dtype()) ? x.expr : unary(op, what, floats, x);
}

Expr checked_extent(const Expr& extent, const SourceLocation& where) {
  if (const auto value = require_defined(extent, where).as_integer()) {
    if (*value < 0 || *value > max_elements) {
      fail_at(where, "an extent must be between 0 and {}, not {}", max_elements, *value);
    }
    return ir::integer(*value);
  }
  if (extent.dtype() != i32 || !extent->is_index ||
      ir::contains(extent, [](const Expr& node) { return node->op == Op::variable; })) {
    fail_at(where, "an extent may use only integer constants and named sizes, unlike {}", to_string(extent));
  }
  return extent;
}

}  // namespace

Dim::Dim(std::string name) : Expr(ir::make({.op = Op::size, .name = std::move(name)})) {}

Dim::Dim(std::string name, const SizeTraits& traits, SourceLocation where)
    : Expr(ir::make({.op = Op::size, .name = std::move(name), .traits = traits})) {
  const auto& [least, most, likely, divisor] = traits;
  if (least < 0 || divisor < 1 || most < least || most / divisor * divisor < least) {
    fail_at(where, "the size '{}' cannot be a multiple of {} from {} to {}", node()->name, divisor, least,
            most);
  }
  if (likely != 0 && (likely < least || likely > most || likely % divisor != 0)) {
    fail_at(where, "the size '{}' is a multiple of {} from {} to {}, so it is not likely to be {}",
            node()->name, divisor, least, most, likely);
  }
}

Dim::Dim(const Expr& extent, SourceLocation where) : Expr(checked_extent(extent, where)) {}

Axis::Axis(std::string name, const Dim& extent, SourceLocation where)
    : Expr(counting_to(std::move(name), extent, where)) {}

Expr Axis::counting_to(std::string name, const Expr& extent, const SourceLocation& where) {
  const bool varies = is_integer(require_defined(extent, where).dtype()) && is_varying_extent(extent);
  return ir::make({.op = Op::variable,
                   .name = std::move(name),
                   .extent = varies ? extent : checked_extent(extent, where),
                   .where = where,
                   .is_index = true});
}

const std::string& Axis::name() const { return node()->name; }

Dim Axis::extent() const {
  if (is_varying_extent(node()->extent)) {
    fail_at(node()->where,
            "the extent of '{}' is {}. Only an axis that is reduced over may depend on axes or data", name(),
            to_string(node()->extent));
  }
  return node()->extent;
}

Expr operator+(const Operand& a, const Operand& b) { return binary(Op::add, "+", numbers, a, b); }
Expr operator-(const Operand& a, const Operand& b) { return binary(Op::subtract, "-", numbers, a, b); }
Expr operator*(const Operand& a, const Operand& b) { return binary(Op::multiply, "*", numbers, a, b); }
Expr operator/(const Operand& a, const Operand& b) { return binary(Op::divide, "/", numbers, a, b); }
Expr operator%(const Operand& a, const Operand& b) { return binary(Op::modulo, "%", numbers, a, b); }
Expr operator-(const Operand& a) { return unary(Op::negate, "-", numbers, a); }
Expr trunc_div(const Operand& a, const Operand& b) {
  return binary(Op::trunc_divide, "trunc_div", numbers, a, b);
}
Expr trunc_mod(const Operand& a, const Operand& b) {
  return binary(Op::trunc_modulo, "trunc_mod", numbers, a, b);
}

Expr ceil_div(const Operand& a, const Operand& b) {
  const std::vector<Expr> args = operands("ceil_div", integers, {a.expr, b.expr}, a.where);
  if (args[0]->is_index && args[1]->is_index) {
    const auto here = [&](const Expr& value) { return Operand(value, a.where); };
    if (args[1].as_integer() > 0) return here(here(here(args[0]) - 1) / args[1]) + 1;
    return -here(here(-here(args[0])) / args[1]);
  }
  return args[0] / args[1] + cast(args[0].dtype(), args[0] % args[1] != 0);
}

Expr operator==(const Operand& a, const Operand& b) { return comparison(Op::equal, "==", a, b); }
Expr operator!=(const Operand& a, const Operand& b) { return comparison(Op::not_equal, "!=", a, b); }
Expr operator<(const Operand& a, const Operand& b) { return comparison(Op::less, "<", a, b); }
Expr operator<=(const Operand& a, const Operand& b) { return comparison(Op::less_equal, "<=", a, b); }
Expr operator>(const Operand& a, const Operand& b) { return comparison(Op::less, ">", b, a); }
Expr operator>=(const Operand& a, const Operand& b) { return comparison(Op::less_equal, ">=", b, a); }

Expr short_circuit(const LazyOperand& a, const LazyOperand& b, bool settles) {
  const Expr result = binary(settles ? Op::logical_or : Op::logical_and, settles ? "||" : "&&", bools, a, b);
  const Expr needs_b = settles ? !a.expr : a.expr;
  const Expr recorded = record_choice({needs_b, a.end}, {b.expr, b.end}, {settles, b.end}, a.end, a.where);
  return recorded.defined() ? recorded : result;
}
Expr operator&&(bool a, const Expr& b) {
  if (!a) refuse_skipped_increment(b);
  return Expr(a) && b;
}
Expr operator||(bool a, const Expr& b) {
  if (a) refuse_skipped_increment(b);
  return Expr(a) || b;
}
Expr operator!(const Expr& a) {
  return unary(Op::logical_not, "!", bools, {a, require_defined(a, {})->where});
}

Expr operator&(const Operand& a, const Operand& b) { return binary(Op::bitwise_and, "&", bits, a, b); }
Expr operator|(const Operand& a, const Operand& b) { return binary(Op::bitwise_or, "|", bits, a, b); }
Expr operator^(const Operand& a, const Operand& b) { return binary(Op::bitwise_xor, "^", bits, a, b); }

Expr operator~(const Operand& a) {
  const Expr value = operands("~", bits, {a.expr}, a.where)[0];
  return value ^ cast(value.dtype(), -1);
}

Expr operator<<(const Operand& a, const Operand& count) {
  return binary(Op::shift_left, "<<", integers, a, count);
}
Expr operator>>(const Operand& a, const Operand& count) {
  return binary(Op::shift_right, ">>", integers, a, count);
}
Expr popcount(const Operand& a) { return unary(Op::popcount, "popcount", integers, a); }

Expr min(const Operand& a, const Operand& b) { return binary(Op::min, "min", anything, a, b); }
Expr max(const Operand& a, const Operand& b) { return binary(Op::max, "max", anything, a, b); }

Expr clamp(const Operand& value, const Operand& low, const Operand& high) {
  const std::vector<Expr> args = operands("clamp", numbers, {value.expr, low.expr, high.expr}, value.where);
  return min(max(args[0], args[1]), args[2]);
}

Expr select(const LazyOperand& condition, const LazyOperand& if_true, const LazyOperand& if_false,
            const RecordingMark& boundary) {
  const Expr test = operands("the condition of select", bools, {condition.expr}, condition.where)[0];
  const std::vector<Expr> arms = unify("select", {if_true.expr, if_false.expr}, condition.where);
  const Expr recorded = record_choice({test, condition.end}, {arms[0], if_true.end}, {arms[1], if_false.end},
                                      boundary, condition.where);
  if (recorded.defined()) return recorded;
  if (const auto known = test.as_integer()) return arms[*known != 0 ? 0 : 1];
  return make_folded(Op::select, arms[0].dtype(), {test, arms[0], arms[1]}, condition.where);
}

Expr pick(const LazyOperand& index, const LazyOperands& choices, const RecordingMark& boundary) {
  refuse_statements_in_choices(index.end, choices.end, boundary, index.where);
  if (choices.empty()) fail_at(index.where, "pick needs at least one choice");
  Expr position = operands("the index of pick", integers, {index.expr}, index.where)[0];
  if (position.dtype() != i32) {
    position = cast(i32, clamp(cast(i64, position), -1, static_cast<int64_t>(choices.size())));
  }
  std::vector<Expr> args = unify("pick", choices, index.where);
  if (const auto known = position.as_integer()) return args[std::min<uint64_t>(*known, args.size() - 1)];
  if (args.size() == 1) return args[0];
  const DType type = args[0].dtype();
  args.insert(args.begin(), position);
  const Expr picked = make_folded(Op::pick, type, std::move(args), index.where);
  // A pick by sizes alone may end up in an extent, and size arithmetic supports select but not pick.
  const auto varies = [](const Expr& node) { return node->op == Op::variable || node->op == Op::load; };
  return ir::contains(position, varies) ? picked : as_selects(picked);
}

Expr abs(const Operand& x) { return unary(Op::abs, "abs", numbers, x); }
Expr floor(const Operand& x) { return rounding(Op::floor, "floor", x); }
Expr ceil(const Operand& x) { return rounding(Op::ceil, "ceil", x); }
Expr round(const Operand& x) { return rounding(Op::round, "round", x); }
Expr is_nan(const Operand& x) { return comparison(Op::not_equal, "is_nan", x, x); }

Expr is_inf(const Operand& x) {
  const DType type = require_defined(x.expr, x.where).dtype();
  return is_float(type) ? abs(x) == highest(type) : ir::integer(0, boolean);
}

Expr sqrt(const Operand& x) { return unary(Op::sqrt, "sqrt", floats, x); }
Expr exp(const Operand& x) { return unary(Op::exp, "exp", floats, x); }
Expr log(const Operand& x) { return unary(Op::log, "log", floats, x); }
Expr tanh(const Operand& x) { return unary(Op::tanh, "tanh", floats, x); }
Expr erf(const Operand& x) { return unary(Op::erf, "erf", floats, x); }
Expr sigmoid(const Operand& x) { return unary(Op::sigmoid, "sigmoid", floats, x); }
Expr sin(const Operand& x) { return unary(Op::sin, "sin", floats, x); }
Expr cos(const Operand& x) { return unary(Op::cos, "cos", floats, x); }
Expr rsqrt(const Operand& x) { return 1 / unary(Op::sqrt, "rsqrt", floats, x); }
Expr exp2(const Operand& x) { return unary(Op::exp2, "exp2", floats, x); }
Expr expm1(const Operand& x) { return unary(Op::expm1, "expm1", floats, x); }
Expr log1p(const Operand& x) { return unary(Op::log1p, "log1p", floats, x); }
Expr atan(const Operand& x) { return unary(Op::atan, "atan", floats, x); }
Expr atan2(const Operand& y, const Operand& x) { return binary(Op::atan2, "atan2", floats, y, x); }
Expr fma(const Operand& a, const Operand& b, const Operand& c) {
  std::vector<Expr> args = operands("fma", floats, {a.expr, b.expr, c.expr}, a.where);
  const DType type = args[0].dtype();
  return make_folded(Op::fma, type, std::move(args), a.where);
}
Expr pow(const Operand& base, const Operand& exponent) {
  return binary(Op::pow, "pow", floats, base, exponent);
}

}  // namespace weft
