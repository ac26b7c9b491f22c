// The part of `ExprEmitter` that makes and uses masks. LLVM packs a mask for several native vectors into
// bytes, and unpacks it at each use, so such a mask is kept in parts.

#include <algorithm>

#include "emit/expr_emitter.h"
#include "intrinsics/native_call.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

Halide::Expr applied(Op op, const std::vector<Halide::Expr>& args) {
  const Halide::Expr& a = args[0];
  const Halide::Expr& b = args.back();
  // clang-format off
  switch (op) {
    case Op::equal: return hl::EQ::make(a, b);
    case Op::not_equal: return hl::Not::make(hl::EQ::make(a, b));
    case Op::less: return hl::LT::make(a, b);
    case Op::less_equal: return hl::LE::make(a, b);
    case Op::logical_and: return hl::And::make(a, b);
    case Op::logical_or: return hl::Or::make(a, b);
    case Op::logical_not: return hl::Not::make(a);
    case Op::select: return hl::Select::make(a, args[1], b);
    default: internal_error("no operation on masks");
  }
  // clang-format on
}

Halide::Expr part_of(const Halide::Expr& value, int part, int lanes) {
  if (is_mask_in_parts(value)) return value.as<hl::Shuffle>()->vectors.at(part);
  if (const auto* broadcast = value.as<hl::Broadcast>()) return hl::Broadcast::make(broadcast->value, lanes);
  return hl::Shuffle::make_slice(value, part * lanes, 1, lanes);
}

}  // namespace

bool is_mask_in_parts(const Halide::Expr& value) {
  const auto* shuffle = value.as<hl::Shuffle>();
  return shuffle != nullptr && value.type().is_bool() && shuffle->is_concat();
}

Halide::Expr ExprEmitter::with_masks(Op op, const std::vector<Halide::Expr>& args) {
  const Halide::Type type = args[0].type();
  const int native = type.is_vector() ? at_.target.natural_vector_size<float>() : 1;
  const bool is_in_parts = type.lanes() > native && type.lanes() % native == 0 &&
                           (type.bits() >= 32 || std::ranges::any_of(args, is_mask_in_parts));
  if (!is_in_parts) return bind(applied(op, args));
  std::vector<Halide::Expr> whole = args;
  for (Halide::Expr& arg : whole) arg = arg.as<hl::Broadcast>() != nullptr ? arg : bind(arg);
  std::vector<Halide::Expr> parts;
  for (int part = 0; part < type.lanes() / native; ++part) {
    std::vector<Halide::Expr> operands = whole;
    for (Halide::Expr& operand : operands) operand = part_of(operand, part, native);
    parts.push_back(bind(applied(op, operands)));
  }
  return bind(hl::Shuffle::make_concat(parts));
}

Halide::Expr ExprEmitter::masked(const Halide::Expr& condition) {
  return at_.mask.defined() ? with_masks(Op::logical_and, {at_.mask, widen(condition)}) : bind(condition);
}

Halide::Expr ExprEmitter::any_lane(const Halide::Expr& condition) {
  if (condition.type().is_scalar()) return condition;
  Halide::Expr any = condition;
  if (is_mask_in_parts(condition)) {
    const std::vector<Halide::Expr>& parts = condition.as<hl::Shuffle>()->vectors;
    any = parts[0];
    for (size_t i = 1; i < parts.size(); ++i) any = hl::Or::make(any, parts[i]);
  }
  return bind(native_call("llvm.vector.reduce.or", Halide::Bool(), {bind(any)}));
}

}  // namespace weft
