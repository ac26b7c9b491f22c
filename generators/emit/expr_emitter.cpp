// The part of `ExprEmitter` that translates arithmetic.

#include "emit/expr_emitter.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "intrinsics/half_casts.h"
#include "intrinsics/native_call.h"
#include "intrinsics/primitives.h"
#include "intrinsics/vector_math.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/sizes.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

Halide::Expr constant_of(const Expr& constant) {
  const Halide::Type type = register_type(constant.dtype());
  if (is_half(constant.dtype())) return hl::UIntImm::make(type, bits_of_half(constant));
  if (type.is_float()) return hl::FloatImm::make(type, constant->real);
  if (type.is_uint()) return hl::UIntImm::make(type, static_cast<uint64_t>(constant->integer));
  return hl::IntImm::make(type, constant->integer);
}

Halide::Expr converted(const Halide::Type& type, const Halide::Expr& value) {
  return value.type() == type ? value : hl::Cast::make(type, value);
}

// Halide takes overflow of wide signed integers to be impossible, so data goes through the unsigned type.
template <class Node>
Halide::Expr arithmetic(const Expr& expr, const Halide::Expr& a, const Halide::Expr& b) {
  if (expr->is_index || !a.type().is_int()) return Node::make(a, b);
  const Halide::Type wrapping = a.type().with_code(Halide::Type::UInt);
  return hl::Cast::make(a.type(), Node::make(hl::Cast::make(wrapping, a), hl::Cast::make(wrapping, b)));
}

// Whether `expr` chooses the lesser or the greater of two values.
bool is_extreme(const Expr& expr) {
  return expr->op == Op::select && expr->args[0]->op == Op::less &&
         std::ranges::is_permutation(expr->args[0]->args, std::span(expr->args).subspan(1), ir::same);
}

const char* llvm_intrinsic(Op op) {
  static const std::map<Op, const char*> names = {
      {Op::abs, "llvm.fabs"},        {Op::floor, "llvm.floor"}, {Op::ceil, "llvm.ceil"},
      {Op::round, "llvm.roundeven"}, {Op::sqrt, "llvm.sqrt"},   {Op::popcount, "llvm.ctpop"},
  };
  return names.contains(op) ? names.at(op) : nullptr;
}

const char* libm_function(Op op) {
  static const std::map<Op, const char*> names = {
      {Op::exp, "exp"},     {Op::log, "log"},     {Op::tanh, "tanh"},   {Op::erf, "erf"},
      {Op::sin, "sin"},     {Op::cos, "cos"},     {Op::pow, "pow"},     {Op::trunc_modulo, "fmod"},
      {Op::exp2, "exp2"},   {Op::expm1, "expm1"}, {Op::log1p, "log1p"}, {Op::atan, "atan"},
      {Op::atan2, "atan2"},
  };
  return names.contains(op) ? names.at(op) : nullptr;
}

// Whether the hardware's division is right as it stands, for an index over a size.
bool needs_no_rounding(const Expr& division, const Facts& facts) {
  const Expr& by = division->args[1];
  return division->is_index && by->op != Op::constant && facts.range(division->args[0]).low >= 0 &&
         is_made_of_sizes(by) && facts.range(by).low > 0;
}

}  // namespace

Halide::Type halide_type(DType type) {
  if (type == boolean) return Halide::Bool();
  const int bits = 8 * size_in_bytes(type);
  if (is_float(type)) return type == bf16 ? Halide::BFloat(bits) : Halide::Float(bits);
  return is_signed_integer(type) ? Halide::Int(bits) : Halide::UInt(bits);
}

Halide::Type register_type(DType type) { return halide_type(is_half(type) ? u16 : type); }

Halide::Type stored_type(DType type) { return register_type(type == boolean ? u8 : type); }

std::string Symbols::fresh(const std::string& hint) {
  constexpr size_t longest_hint = 24;
  std::string name = hint.substr(0, longest_hint);
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return fmt::format("{}_{}", name, ++made_);
}

Halide::Expr ExprEmitter::emit(const Expr& expr) { return value(prepare(expr)); }

Expr ExprEmitter::prepare(const Expr& expr) const {
  const auto differs = [this](const Expr& part) { return varies(part); };
  const bool converts_f16 =
      at_.target.arch == Halide::Target::ARM || at_.target.has_feature(Halide::Target::F16C);
  return to_primitives(with_safe_loads(at_.facts.simplify(expr), at_.facts, differs),
                       {converts_f16, at_.target.has_feature(Halide::Target::AVX512)});
}

bool ExprEmitter::varies(const Expr& expr) const {
  return at_.lanes > 1 && ir::contains(expr, [&](const Expr& node) {
           if (node->op == Op::load) return symbols_.buffers.at(node->tensor).lanes > 1;
           return node->op == Op::variable && symbols_.variables.at(node).type().is_vector();
         });
}

Halide::Expr ExprEmitter::bind(const Halide::Expr& value) {
  if (value.as<hl::Variable>() != nullptr || value.node_type() <= hl::IRNodeType::FloatImm ||
      is_mask_in_parts(value))
    return value;
  return named(value);
}

Halide::Expr ExprEmitter::named(const Halide::Expr& value) {
  bindings_.emplace_back(symbols_.fresh("t"), value);
  return hl::Variable::make(value.type(), bindings_.back().first);
}

Halide::Expr ExprEmitter::widen(const Halide::Expr& value) const {
  return value.type().lanes() == at_.lanes ? value : hl::Broadcast::make(value, at_.lanes);
}

hl::Stmt ExprEmitter::around(hl::Stmt statement) const {
  for (auto binding = bindings_.rbegin(); binding != bindings_.rend(); ++binding) {
    statement = hl::LetStmt::make(binding->first, binding->second, statement);
  }
  return statement;
}

Halide::Expr ExprEmitter::value(const Expr& expr) {
  if (expr->op == Op::constant) return constant_of(expr);
  if (expr->op == Op::variable || expr->op == Op::size) return symbols_.variables.at(expr);
  if (const auto found = emitted_.find(expr.node()); found != emitted_.end()) return found->second.second;
  Halide::Expr result = bind(expr->op == Op::load ? load(expr) : operation(expr));
  emitted_[expr.node()] = {expr, result};
  return result;
}

std::vector<Halide::Expr> ExprEmitter::operands(const std::vector<Expr>& args) {
  std::vector<Halide::Expr> values;
  values.reserve(args.size());
  for (const Expr& arg : args) values.push_back(value(arg));
  if (std::ranges::any_of(values, [](const Halide::Expr& each) { return each.type().is_vector(); })) {
    for (Halide::Expr& each : values) each = widen(each);
  }
  return values;
}

Halide::Expr ExprEmitter::multiply_add(const Expr& expr) {
  const std::optional<size_t> product = at_.has_fma ? fused_operand(expr) : std::nullopt;
  if (!product) return {};
  std::vector<Expr> args = expr->args[*product]->args;
  args.push_back(expr->args[1 - *product]);
  if (Expr& negated = args[*product == 1 ? 1 : 2]; expr->op == Op::subtract) negated = -negated;
  std::vector<Halide::Expr> values = operands(args);
  for (Halide::Expr& each : values) each = bind(each);
  return native_call("llvm.fma", values[0].type(), values);
}

// Where LLVM can tell that a lane of both operands is 0, it takes their quotient to be 0 too, and drops a
// mask that would have hidden the NaN. The fence, which is no instruction, keeps it from looking into the
// divisor.
Halide::Expr ExprEmitter::divisor(const Expr& expr, const Halide::Expr& emitted) {
  if (!is_float(expr.dtype()) || (expr->op == Op::constant && expr->real != 0)) return emitted;
  // Halide refuses x / 0.0 unless the zero has a name.
  const Halide::Expr value = named(emitted);
  return value.type().is_scalar() ? value
                                  : named(native_call("llvm.arithmetic.fence", value.type(), {value}));
}

Halide::Expr ExprEmitter::call_in_parts(const std::string& name, int width, Halide::Type result,
                                        const std::vector<Halide::Expr>& args) {
  const int lanes = result.lanes();
  std::vector<Halide::Expr> parts;
  for (int begin = 0; begin < lanes; begin += width) {
    const int used = std::min(width, lanes - begin);
    std::vector<Halide::Expr> operands;
    for (const Halide::Expr& arg : args) {
      const int each = arg.type().lanes() / lanes;
      Halide::Expr part = used == lanes ? arg : hl::Shuffle::make_slice(arg, begin * each, 1, used * each);
      if (used < width)
        part = hl::Shuffle::make_concat({part, hl::make_zero(arg.type().with_lanes((width - used) * each))});
      operands.push_back(bind(part));
    }
    const Halide::Expr whole = bind(named_native_call(name, result.with_lanes(width), operands));
    parts.push_back(used == width ? whole : hl::Shuffle::make_slice(whole, 0, 1, used));
  }
  return bind(parts.size() == 1 ? parts[0] : hl::Shuffle::make_concat(parts));
}

// Between f32 and the bits of f16. Halide emulates that on any Arm that lacks arithmetic in f16.
Halide::Expr ExprEmitter::cast_of_f16(const Halide::Type& type, const Halide::Expr& value) {
  if (at_.target.arch == Halide::Target::ARM)
    return call_in_parts(type.is_float() ? "llvm.aarch64.neon.vcvthf2fp" : "llvm.aarch64.neon.vcvtfp2hf", 4,
                         type, {value});
  const Halide::Type half = Halide::Float(16, type.lanes());
  return type.is_float() ? hl::Cast::make(type, hl::Reinterpret::make(half, value))
                         : hl::Reinterpret::make(type, hl::Cast::make(half, value));
}

// As in any `pick`, an index out of range gives the last entry.
Halide::Expr ExprEmitter::table_entry(const Expr& pick) {
  std::vector<Halide::Expr> entries;
  for (const Expr& entry : pick->args | std::views::drop(1)) entries.push_back(constant_of(entry));
  const Halide::Expr table = bind(hl::Shuffle::make_concat(entries));
  const Halide::Expr index = value(cast(i32, min(cast(u32, pick->args[0]), table_entries - 1)));
  const int lanes = index.type().lanes();
  const auto part = [&](int first) {
    std::vector<int> places(table_entries);
    for (int lane = 0; lane < table_entries; ++lane) places[lane] = std::min(first + lane, lanes - 1);
    const Halide::Expr indices =
        bind(lanes == 1 ? hl::Broadcast::make(index, table_entries) : hl::Shuffle::make({index}, places));
    return bind(named_native_call("llvm.x86.avx512.permvar.sf.512", table.type(), {table, indices}));
  };
  std::vector<Halide::Expr> parts;
  for (int first = 0; first < lanes; first += table_entries) parts.push_back(part(first));
  return hl::Shuffle::make_slice(hl::Shuffle::make_concat(parts), 0, 1, lanes);
}

Halide::Expr ExprEmitter::operation(const Expr& expr) {
  if (expr->op == Op::pick) return table_entry(expr);
  if (Halide::Expr fused = multiply_add(expr); fused.defined()) return fused;
  if (is_extreme(expr)) {
    // LLVM finds the one instruction only if the mask is whole.
    const std::vector<Halide::Expr> pair = operands(expr->args[0]->args);
    const size_t chosen = ir::same(expr->args[1], expr->args[0]->args[0]) ? 0 : 1;
    return hl::Select::make(hl::LT::make(pair[0], pair[1]), pair[chosen], pair[1 - chosen]);
  }
  const std::vector<Halide::Expr> args = operands(expr->args);
  const Halide::Expr& a = args[0];
  const Halide::Expr& b = args.back();
  const Halide::Type type = register_type(expr.dtype()).with_lanes(a.type().lanes());
  const auto intrinsic = [&](hl::Call::IntrinsicOp op) {
    return hl::Call::make(type, op, args, hl::Call::PureIntrinsic);
  };
  if (expr->op == Op::fma) return native_call("llvm.fma", type, {bind(a), bind(args[1]), bind(b)});
  if (const char* name = llvm_intrinsic(expr->op)) return native_call(name, type, {bind(a)});
  if (const char* name = libm_function(expr->op)) {
    return hl::Call::make(type, std::string(name) + (type.bits() == 32 ? "f" : ""), args,
                          hl::Call::PureExtern);
  }
  if (type.is_bool() && (expr->op == Op::bitwise_and || expr->op == Op::bitwise_or))
    return with_masks(expr->op == Op::bitwise_and ? Op::logical_and : Op::logical_or, args);
  // clang-format off
  switch (expr->op) {
    case Op::cast: return (expr.dtype() == f16) != (expr->args[0].dtype() == f16) ? cast_of_f16(type, a) : converted(type, a);
    case Op::reinterpret: return type == a.type() ? a : hl::Reinterpret::make(type, a);
    case Op::add: return arithmetic<hl::Add>(expr, a, b);
    case Op::subtract: return arithmetic<hl::Sub>(expr, a, b);
    case Op::multiply: return arithmetic<hl::Mul>(expr, a, b);
    case Op::negate: return arithmetic<hl::Sub>(expr, hl::make_const(type, type.is_float() ? -0.0 : 0.0), a);
    case Op::divide: return needs_no_rounding(expr, at_.facts) ? intrinsic(hl::Call::div_round_to_zero) : hl::Div::make(a, divisor(expr->args[1], b));
    case Op::modulo: return needs_no_rounding(expr, at_.facts) ? intrinsic(hl::Call::mod_round_to_zero) : hl::Mod::make(a, b);
    case Op::trunc_divide: return intrinsic(hl::Call::div_round_to_zero);
    case Op::min: return hl::Min::make(a, b);
    case Op::max: return hl::Max::make(a, b);
    case Op::equal: case Op::not_equal: case Op::less: case Op::less_equal:
    case Op::logical_and: case Op::logical_or: case Op::logical_not: case Op::select:
      return with_masks(expr->op, args);
    case Op::bitwise_and: return intrinsic(hl::Call::bitwise_and);
    case Op::bitwise_or: return intrinsic(hl::Call::bitwise_or);
    case Op::bitwise_xor: return intrinsic(hl::Call::bitwise_xor);
    case Op::shift_left: return a << converted(type.with_code(Halide::Type::UInt), b);
    case Op::shift_right: return a >> converted(type.with_code(Halide::Type::UInt), b);
    default: internal_error("no code for " + to_string(expr));
  }
  // clang-format on
}

}  // namespace weft
