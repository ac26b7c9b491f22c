// Spells out each operation so that neither Halide's simplifier nor LLVM may apply looser rules to it.

#include "bridge/expressions.h"

#include <bit>
#include <cmath>
#include <ranges>

#include "bridge/loose_arithmetic.h"
#include "emit/expr_emitter.h"
#include "intrinsics/half_casts.h"
#include "intrinsics/primitives.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/fail.h"

namespace weft::bridge {
namespace {

namespace hl = Halide::Internal;

Halide::Expr intrinsic(Halide::Type type, hl::Call::IntrinsicOp op, const std::vector<Halide::Expr>& args) {
  return hl::Call::make(type, op, args, hl::Call::PureIntrinsic);
}

Halide::Expr converted(const Halide::Type& type, const Halide::Expr& value) {
  return value.type() == type ? value : hl::Cast::make(type, value);
}

// Halide takes -0 for 0, and may take any constant to be finite.
Halide::Expr float_constant(const Halide::Type& type, double value) {
  if (std::isfinite(value) && (value != 0 || !std::signbit(value))) return hl::FloatImm::make(type, value);
  const uint64_t bits =
      type.bits() == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value)) : std::bit_cast<uint64_t>(value);
  return hl::Reinterpret::make(type, hl::UIntImm::make(Halide::UInt(type.bits()), bits));
}

Halide::Expr constant_of(const Expr& constant) {
  const Halide::Type type = register_type(constant.dtype());
  if (is_half(constant.dtype())) return hl::UIntImm::make(type, bits_of_half(constant));
  if (type.is_float()) return float_constant(type, constant->real);
  return hl::make_const(type, constant->integer);
}

Halide::Expr less(const Halide::Expr& a, const Halide::Expr& b) {
  return intrinsic(Halide::Bool(), hl::Call::strict_lt, {a, b});
}
Halide::Expr equal(const Halide::Expr& a, const Halide::Expr& b) {
  return intrinsic(Halide::Bool(), hl::Call::strict_eq, {a, b});
}

Halide::Expr magnitude(const Halide::Expr& value) {
  const Halide::Type bits = Halide::UInt(value.type().bits());
  const Halide::Expr all_but_sign = hl::UIntImm::make(bits, UINT64_MAX >> (65 - bits.bits()));
  return Halide::reinterpret(value.type(), Halide::reinterpret(bits, value) & all_but_sign);
}

// Halide tells LLVM that both sides of such a cast are finite.
Halide::Expr other_float(const Halide::Type& type, const Halide::Expr& value) {
  constexpr double rounds_to_infinity = 0x1.ffffffp127;
  const Halide::Expr limit = float_constant(value.type(), type.bits() == 32 ? rounds_to_infinity : INFINITY);
  const Halide::Expr infinite =
      Halide::select(less(value, hl::make_zero(value.type())), float_constant(type, -INFINITY),
                     float_constant(type, INFINITY));
  return Halide::select(less(magnitude(value), limit), hl::Cast::make(type, value),
                        Halide::select(equal(value, value), infinite, float_constant(type, NAN)));
}

// Halide takes overflow of wide signed integers to be impossible, so data goes through the unsigned type.
template <class Node>
Halide::Expr integer_arithmetic(const Expr& expr, const Halide::Expr& a, const Halide::Expr& b) {
  if (expr->is_index || !a.type().is_int()) return Node::make(a, b);
  const Halide::Type wrapping = a.type().with_code(Halide::Type::UInt);
  return hl::Cast::make(a.type(), Node::make(hl::Cast::make(wrapping, a), hl::Cast::make(wrapping, b)));
}

const char* library_function(const Expr& expr) {
  static const std::map<Op, const char*> names = {
      {Op::exp, "exp_f64"},   {Op::log, "log_f64"},   {Op::sin, "sin_f64"},     {Op::cos, "cos_f64"},
      {Op::tanh, "tanh_f64"}, {Op::atan, "atan_f64"}, {Op::atan2, "atan2_f64"}, {Op::pow, "pow_f64"},
      {Op::erf, "erf"},       {Op::exp2, "exp2"},     {Op::expm1, "expm1"},     {Op::log1p, "log1p"}};
  if (expr->op == Op::fma) return expr.dtype() == f32 ? "fmaf" : "fma";
  if (expr->op == Op::trunc_modulo) return expr.dtype() == f32 ? "fmodf" : "fmod";
  return names.contains(expr->op) ? names.at(expr->op) : nullptr;
}

// Whether Halide's intervals give just the values that `index` takes.
bool has_exact_bounds(const Expr& index, std::set<const ExprNode*>& axes) {
  if (index->op == Op::variable) return axes.insert(index.node()).second;
  if (!ir::contains(index, [](const Expr& node) { return node->op == Op::variable; })) return true;
  const bool scales = (index->op == Op::multiply || index->op == Op::divide) && index->args[1].as_integer();
  if (!scales && index->op != Op::add && index->op != Op::subtract && index->op != Op::negate) return false;
  return std::ranges::all_of(index->args, [&](const Expr& arg) { return has_exact_bounds(arg, axes); });
}

bool is_strict(const Expr& node) {
  return is_float(node.dtype()) && node->op >= Op::add && node->op <= Op::divide;
}

// The same value, through which Halide finds neither bounds nor a derivative. Its simplifier removes this.
Halide::Expr unanalyzed(const Halide::Expr& value) {
  const Halide::Type other =
      value.type().with_code(value.type().is_float() ? Halide::Type::UInt : Halide::Type::Float);
  return hl::Reinterpret::make(value.type(), hl::Reinterpret::make(other, value));
}

}  // namespace

Halide::Expr Source::at(const std::vector<Halide::Expr>& position) const {
  return hl::Call::make(func.function(), position, index);
}

Halide::Expr second_of(const Halide::Expr& first, const Halide::Expr& value) {
  return intrinsic(value.type(), hl::Call::return_second, {first, value});
}

// The mark is a division by 1, which outlasts Halide's simplifier, and which every back end then drops.
const hl::Call* fusable_product_in(const Halide::Expr& operand) {
  const hl::Call* marked = hl::Call::as_intrinsic(operand, {hl::Call::strict_div});
  if (marked == nullptr || !hl::is_const_one(marked->args[1])) return nullptr;
  return hl::Call::as_intrinsic(marked->args[0], {hl::Call::strict_mul});
}

Halide::Expr strictness_mark() { return equal(0.0F, 0.0F); }

std::vector<Halide::Expr> message_parts(const std::string& message, const std::vector<Halide::Expr>& values) {
  std::vector<Halide::Expr> parts;
  std::string words;
  for (std::string_view rest = message; !rest.empty();) {
    if (rest.starts_with("{0}") || rest.starts_with("{1}")) {
      // Halide puts spaces between the parts.
      parts.emplace_back(words.substr(0, words.find_last_not_of(' ') + 1));
      parts.push_back(values.at(rest[1] - '0'));
      words.clear();
      rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(' ', 3)));
    } else {
      words += rest.front();
      rest.remove_prefix(rest.starts_with("{{") ? 2 : 1);
    }
  }
  if (!words.empty()) parts.emplace_back(words);
  return parts;
}

Halide::Expr Translator::definition(const Expr& expr) {
  const Stmt hoisted = ir::hoist_index_checks(stmt::Let{ir::variable("value", expr.dtype()), expr, {}});
  Halide::Expr result;
  std::vector<Halide::Expr> checks;
  ir::visit(hoisted, [&](const Stmt& each) {
    if (const auto* let = each.as<stmt::Let>()) result = with_derivative(facts_.simplify(let->value));
    if (const auto* check = each.as<stmt::Assert>()) {
      std::vector<Halide::Expr> args =
          message_parts(check->message, {value(check->values[0]), value(check->values[1])});
      args.insert(args.begin(), 0);
      checks.push_back(Halide::require(value(check->condition), args));
    }
  });
  if (checks.empty()) return result;
  // In a condition, the checks are out of the way of `propagate_adjoints`, and `result` stays in vectors.
  Halide::Expr passed = hl::const_true();
  for (const Halide::Expr& check : checks | std::views::reverse) passed = second_of(check, passed);
  return hl::Select::make(passed, result, hl::make_zero(result.type()));
}

Halide::Expr Translator::step(const Expr& expr) {
  const hl::ScopedValue<bool> in_step(is_step_, true);
  return definition(expr);
}

Halide::Expr Translator::value(const Expr& expr) { return strict(to_primitives(facts_.simplify(expr))); }

// `propagate_adjoints` knows only Halide's loose arithmetic. So that form is added in a term whose derivative
// is its own, and which the simplifier makes 0 before any code is generated.
Halide::Expr Translator::with_derivative(const Expr& expr) {
  Halide::Expr exact = value(expr);
  if (is_half(expr.dtype())) return hl::Reinterpret::make(halide_type(expr.dtype()), exact);
  const auto* call = exact.as<hl::Call>();
  const bool is_copy = expr->args.empty() || (call != nullptr && call->call_type == hl::Call::Halide);
  if (!is_float(expr.dtype()) || is_copy) return exact;
  const Halide::Expr zero = hl::make_zero(exact.type());
  // Halide skips the steps that change nothing by its own rules, such as adding 0 times infinity. It cannot
  // see through this, and LLVM removes it.
  if (is_step_)
    exact =
        Halide::reinterpret(exact.type(), ~~Halide::reinterpret(Halide::UInt(exact.type().bits()), exact));
  if (scope_.is_for_reading)
    return ir::contains(expr, is_strict) ? exact : hl::Select::make(strictness_mark(), exact, zero);
  const Halide::Expr negated = second_of(strictness_mark(), hl::Sub::make(zero, differentiable(expr)));
  return hl::Sub::make(unanalyzed(exact), hl::Mod::make(negated, zero));
}

Halide::Expr Translator::strict(const Expr& primitive) {
  if (primitive->op == Op::constant) return constant_of(primitive);
  if (primitive->op == Op::variable || primitive->op == Op::size) return scope_.variables.at(primitive);
  if (const auto found = strict_.find(primitive.node()); found != strict_.end()) return found->second.second;
  Halide::Expr result;
  if (primitive->op == Op::load) {
    result = load(primitive, true);
    if (is_half(primitive.dtype())) result = hl::Reinterpret::make(register_type(primitive.dtype()), result);
  } else {
    const DType operand = primitive->args[0].dtype();
    result = is_float(operand) && !is_half(operand) ? float_operation(primitive) : operation(primitive);
  }
  strict_[primitive.node()] = {primitive, result};
  return result;
}

// Halide reads both sides of a `select`, so an index is clamped unless it is in range whatever the guards
// say.
Halide::Expr Translator::load(const Expr& expr, bool is_executed) {
  std::vector<Halide::Expr> position;
  Expr has_elements = true;
  for (size_t axis = expr->args.size(); axis-- > 0;) {
    const Expr& index = expr->args[axis];
    const Dim& extent = expr->tensor.dim(axis);
    if (extent.as_integer() == 0) return hl::make_zero(halide_type(expr.dtype()));
    Halide::Expr at = strict(index);
    if (std::set<const ExprNode*> axes;
        !index->is_index || !has_exact_bounds(index, axes) || !facts_.proves_in_range(index, extent)) {
      // Halide's bounds of data take no account of NaN or overflow.
      if (!index->is_index) at = unanalyzed(at);
      if (index->is_index && marks_interior_) at = Halide::likely(at);
      at = hl::Max::make(hl::Min::make(at, value(extent - 1)), 0);
      if (!facts_.proves(extent > 0)) {
        // So that Halide asks nothing of a tensor that turns out to be empty.
        at = Halide::unsafe_promise_clamped(at, 0, value(extent - 1));
        has_elements = has_elements && extent > 0;
      }
    }
    position.push_back(at);
  }
  Halide::Expr element = scope_.tensors.at(expr->tensor.name()).at(position);
  if (has_elements.as_integer() == 1 || !is_executed) return element;
  return intrinsic(element.type(), hl::Call::if_then_else,
                   {value(has_elements), element, hl::make_zero(element.type())});
}

Halide::Expr Translator::float_operation(const Expr& expr) {
  const Halide::Type type = halide_type(expr.dtype());
  const auto arithmetic = [&](hl::Call::IntrinsicOp op, const Halide::Expr& a, const Halide::Expr& b) {
    return intrinsic(type, op, {a, b});
  };
  const Halide::Expr one = hl::make_one(type);
  const auto negated = [&](const Halide::Expr& a) {
    return arithmetic(hl::Call::strict_sub, float_constant(type, -0.0), a);
  };
  if (const std::optional<size_t> side = scope_.is_for_reading ? std::nullopt : fused_operand(expr)) {
    const std::vector<Expr>& factors = expr->args[*side]->args;
    Halide::Expr factor = strict(factors[1]);
    Halide::Expr other = strict(expr->args[1 - *side]);
    if (Halide::Expr& taken = *side == 1 ? factor : other; expr->op == Op::subtract) taken = negated(taken);
    const Halide::Expr product = arithmetic(hl::Call::strict_mul, strict(factors[0]), factor);
    return arithmetic(hl::Call::strict_add, other, arithmetic(hl::Call::strict_div, product, one));
  }
  std::vector<Halide::Expr> args;
  for (const Expr& arg : expr->args) args.push_back(strict(arg));
  if (const char* name = library_function(expr))
    return hl::Call::make(type, name, args, hl::Call::PureExtern);
  const Halide::Expr& a = args[0];
  const Halide::Expr& b = args.back();
  // clang-format off
  switch (expr->op) {
    case Op::cast: return type.is_float() && type != a.type() ? other_float(type, a) : converted(type, a);
    case Op::reinterpret: return hl::Reinterpret::make(type, a);
    case Op::add: return arithmetic(hl::Call::strict_add, a, b);
    case Op::subtract: return arithmetic(hl::Call::strict_sub, a, b);
    case Op::multiply: return arithmetic(hl::Call::strict_mul, a, b);
    // No divisor may turn out to be the constant 0, which Halide refuses, or 1, which marks a product.
    case Op::divide: return arithmetic(hl::Call::strict_div, a, hl::is_const(b) && !hl::is_const(b, 0) && !hl::is_const(b, 1) ? b : arithmetic(hl::Call::strict_mul, b, one));
    case Op::negate: return negated(a);
    case Op::abs: return magnitude(a);
    case Op::floor: return Halide::floor(a);
    case Op::ceil: return Halide::ceil(a);
    case Op::round: return Halide::round(a);
    case Op::sqrt: return Halide::sqrt(a);
    case Op::less: return less(a, b);
    case Op::equal: return equal(a, b);
    case Op::not_equal: return !equal(a, b);
    default: internal_error("no Halide form for " + to_string(expr));
  }
  // clang-format on
}

Halide::Expr Translator::operation(const Expr& expr) {
  std::vector<Halide::Expr> args;
  for (const Expr& arg : expr->args) args.push_back(strict(arg));
  const Halide::Expr& a = args[0];
  const Halide::Expr& b = args.back();
  const Halide::Type type = register_type(expr.dtype());
  const auto count = [&] { return converted(type.with_code(Halide::Type::UInt), b); };
  // clang-format off
  switch (expr->op) {
    case Op::cast: return converted(type, a);
    case Op::reinterpret: return type == a.type() ? a : hl::Reinterpret::make(type, a);
    case Op::add: return integer_arithmetic<hl::Add>(expr, a, b);
    case Op::subtract: return integer_arithmetic<hl::Sub>(expr, a, b);
    case Op::multiply: return integer_arithmetic<hl::Mul>(expr, a, b);
    case Op::negate: return integer_arithmetic<hl::Sub>(expr, hl::make_zero(type), a);
    case Op::divide: return hl::Div::make(a, b);
    case Op::modulo: return hl::Mod::make(a, b);
    case Op::trunc_divide: return intrinsic(type, hl::Call::div_round_to_zero, args);
    case Op::min: return hl::Min::make(a, b);
    case Op::max: return hl::Max::make(a, b);
    case Op::equal: return hl::EQ::make(a, b);
    case Op::not_equal: return hl::NE::make(a, b);
    case Op::less: return hl::LT::make(a, b);
    case Op::less_equal: return hl::LE::make(a, b);
    case Op::logical_and: return hl::And::make(a, b);
    case Op::logical_or: return hl::Or::make(a, b);
    case Op::logical_not: return hl::Not::make(a);
    case Op::bitwise_and: return type.is_bool() ? hl::And::make(a, b) : a & b;
    case Op::bitwise_or: return type.is_bool() ? hl::Or::make(a, b) : a | b;
    case Op::bitwise_xor: return type.is_bool() ? hl::NE::make(a, b) : a ^ b;
    case Op::shift_left: return a << count();
    case Op::shift_right: return a >> count();
    case Op::popcount: return Halide::popcount(a);
    case Op::select: break;
    default: internal_error("no Halide form for " + to_string(expr));
  }
  // clang-format on
  const bool is_edge =
      marks_interior_ && !ir::contains(expr->args[0], [](const Expr& node) { return node->op == Op::load; });
  return hl::Select::make(a, is_edge ? Halide::likely(args[1]) : args[1], b);
}

Halide::Expr Translator::differentiable(const Expr& expr) {
  if (expr->op == Op::load) return load(to_primitives(expr), false);
  if (is_half(expr.dtype())) return with_derivative(expr);
  if (!is_float(expr.dtype()) || expr->args.empty()) return value(expr);
  if (expr->op == Op::pick) return differentiable(as_selects(expr));
  if (const auto found = differentiable_.find(expr.node()); found != differentiable_.end())
    return found->second.second;
  std::vector<Halide::Expr> args;
  for (const Expr& arg : expr->args) args.push_back(differentiable(arg));
  Halide::Expr result = loose_operation(expr->op, halide_type(expr.dtype()), args);
  differentiable_[expr.node()] = {expr, result};
  return result;
}

}  // namespace weft::bridge
