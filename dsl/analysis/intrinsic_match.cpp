// Compares a term with an intrinsic's definition, seeing through integer casts that change no value.

#include "weft/dsl/intrinsic_match.h"

#include <algorithm>

#include "weft/dsl/facts.h"
#include "weft/dsl/stage.h"

namespace weft {
namespace {

// Of a type of at most 32 bits.
Range range_of(DType type) { return {lowest(type)->integer, highest(type)->integer}; }

bool fits(const Range& range, DType type) {
  return range.low >= range_of(type).low && range.high <= range_of(type).high;
}

bool is_narrow_integer(DType type) { return is_integer(type) && size_in_bytes(type) <= 4; }

// What the operation would give if it did not wrap.
std::optional<Range> exact_range(const Expr& expr);

Range value_range(const Expr& expr) {
  const std::optional<Range> exact = exact_range(expr);
  return exact && fits(*exact, expr.dtype()) ? *exact : range_of(expr.dtype());
}

std::optional<Range> exact_range(const Expr& expr) {
  if (!is_narrow_integer(expr.dtype())) return std::nullopt;
  if (expr->op == Op::constant) return Range{expr->integer, expr->integer};
  if (expr->op == Op::load || expr->args.empty() ||
      !std::ranges::all_of(expr->args, is_narrow_integer, &Expr::dtype)) {
    return std::nullopt;
  }
  const Range a = value_range(expr->args[0]);
  const Range b = expr->args.size() == 2 ? value_range(expr->args[1]) : a;
  switch (expr->op) {
    case Op::cast:
      return a;
    case Op::add:
      return Range{a.low + b.low, a.high + b.high};
    case Op::subtract:
      return Range{a.low - b.high, a.high - b.low};
    case Op::min:
      return Range{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::max:
      return Range{std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::bitwise_and:
      return a.low >= 0 && b.low >= 0 ? std::optional(Range{0, std::min(a.high, b.high)}) : std::nullopt;
    case Op::multiply: {
      if (!fits(a, i32) || !fits(b, i32)) return std::nullopt;
      const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return Range{low, high};
    }
    default:
      return std::nullopt;
  }
}

bool is_exact(const Expr& expr) {
  const std::optional<Range> range = exact_range(expr);
  return range && fits(*range, expr.dtype());
}

Expr without_widening(Expr expr) {
  while (expr->op == Op::cast && is_exact(expr)) expr = Expr(expr->args[0]);
  return expr;
}

using Operands = std::array<Expr, 2>;

bool commutes(Op op) { return op == Op::add || op == Op::multiply; }

// Adds to `found` what the definition's inputs must be for `wanted` to equal `given`.
bool unify(const Operator& definition, const Expr& wanted, const Expr& given, Operands& found) {
  const Expr pattern = without_widening(wanted);
  const Expr expr = without_widening(given);
  if (pattern->op == Op::load) {
    const bool holds_it = expr.dtype() == pattern.dtype() ||
                          (is_narrow_integer(expr.dtype()) && is_narrow_integer(pattern.dtype()) &&
                           fits(value_range(expr), pattern.dtype()));
    Expr& operand = found[pattern->tensor == definition.inputs()[0] ? 0 : 1];
    if (!operand.defined()) operand = expr;
    return holds_it && ir::same(operand, expr);
  }
  if (pattern->args.empty()) return ir::same(pattern, expr);
  const bool same_arithmetic = pattern.dtype() == expr.dtype() || (is_exact(pattern) && is_exact(expr));
  if (pattern->op != expr->op || pattern->args.size() != expr->args.size() || !same_arithmetic) return false;
  const auto unifies_with = [&](const std::vector<Expr>& args) {
    Operands attempt = found;
    for (size_t i = 0; i < args.size(); ++i) {
      if (!unify(definition, pattern->args[i], args[i], attempt)) return false;
    }
    found = attempt;
    return true;
  };
  return unifies_with(expr->args) || (commutes(expr->op) && unifies_with({expr->args[1], expr->args[0]}));
}

}  // namespace

std::string flaw_in(const Intrinsic& intrinsic) {
  const Operator& definition = intrinsic.definition;
  const Stage& sum = *definition.stages()[0];
  if (definition.inputs().size() != 2 || definition.stages().size() != 1 || !sum.reducer ||
      sum.reducer->name() != "sum" || sum.values.size() != 1 || !sum.axes.empty() ||
      sum.reduction_axes.size() != 1 || sum.reduction_axes[0].extent().as_integer().value_or(0) < 1) {
    return "its definition must be one sum over one axis of constant extent, with two inputs and a scalar "
           "output";
  }
  const Axis& step = sum.reduction_axes[0];
  const auto is_stray = [&](const Expr& node) {
    return node->op == Op::load && (node->args.size() != 1 || !ir::same(node->args[0], step));
  };
  if (tensors_read(sum).size() != 2 || ir::contains(sum.values[0], is_stray))
    return "its definition must read both inputs, each at the axis of the sum";
  if (size_in_bytes(sum.values[0].dtype()) != 4 && sum.values[0].dtype() != i16)
    return "its definition must sum in a type of 32 bits, or in i16";
  for (const Intrinsic::Instruction& instruction : intrinsic.instructions) {
    if (instruction.lanes < 1 || !instruction.llvm_name.starts_with("llvm."))
      return "each of its instructions needs lanes, and a name that starts with \"llvm.\"";
  }
  return "";
}

Expr term_of(const Intrinsic& intrinsic) { return intrinsic.definition.stages()[0]->values[0]; }

std::optional<Operands> match_term(const Intrinsic& intrinsic, const Expr& term) {
  const Expr pattern = term_of(intrinsic);
  Operands found;
  if (size_in_bytes(term.dtype()) != 4 || is_float(term.dtype()) != is_float(pattern.dtype()) ||
      !unify(intrinsic.definition, pattern, term, found)) {
    return std::nullopt;
  }
  // The instruction's own sum may be narrower than the total, and must not overflow.
  return pattern.dtype() != i16 || narrow_sums_that_fit(intrinsic, term) > 0 ? std::optional(found)
                                                                             : std::nullopt;
}

int64_t narrow_sums_that_fit(const Intrinsic& intrinsic, const Expr& term) {
  const int64_t steps = intrinsic.definition.stages()[0]->reduction_axes[0].extent()->integer;
  const Range range = value_range(term);
  return std::min(INT16_MIN / std::min<int64_t>(range.low, -1),
                  INT16_MAX / std::max<int64_t>(range.high, 1)) /
         steps;
}

bool includes(InstructionSet wider, InstructionSet narrower) {
  return is_arm(wider) == is_arm(narrower) && wider >= narrower;
}

}  // namespace weft
