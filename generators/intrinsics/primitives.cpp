// Expands division, shifts, casts and NaN handling, and makes guarded loads safe to run.

#include "intrinsics/primitives.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "intrinsics/half_casts.h"
#include "intrinsics/vector_math.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/rewriting.h"

namespace weft {
namespace {

Expr raw_cast(DType type, const Expr& value) { return ir::make(Op::cast, type, {value}); }

Expr float_to_integer(DType type, const Expr& x) {
  const auto truncated = [](DType to, const Expr& value) {
    return select(abs(value) < std::ldexp(1.0, 8 * size_in_bytes(to) - 1), raw_cast(to, value), lowest(to));
  };
  if (type != u64) return cast(type, truncated(type == i64 || type == u32 ? i64 : i32, x));
  const double half = std::ldexp(1.0, 63);
  return select(half < x || x == half, cast(u64, truncated(i64, x - half) ^ lowest(i64)),
                cast(u64, truncated(i64, x)));
}

Expr float_extreme(Op op, Expr a, Expr b) {
  if (a->op == Op::constant) std::swap(a, b);
  // This is one instruction, which already lets a NaN in `a` through.
  const Expr extreme = select(op == Op::max ? a < b : b < a, b, a);
  // With `b` for the NaN, LLVM would merge the two selects, and lose that instruction.
  return select(is_nan(b), constant(b.dtype(), std::numeric_limits<double>::quiet_NaN()), extreme);
}

Expr float_modulo(const Expr& a, const Expr& b) {
  const DType bits = a.dtype() == f32 ? i32 : i64;
  const Expr rest = trunc_mod(a, b);
  const Expr signed_zero = reinterpret(a.dtype(), reinterpret(bits, b) & lowest(bits));
  return select(rest == 0, signed_zero, select((rest < 0) != (b < 0), rest + b, rest));
}

Expr integer_division(const Expr& node) {
  const Expr a = cast(node.dtype(), node->args[0]);
  const Expr& b = node->args[1];
  const bool is_signed = is_signed_integer(node.dtype());
  const bool floors = is_signed && (node->op == Op::divide || node->op == Op::modulo);
  const bool wants_quotient = node->op == Op::divide || node->op == Op::trunc_divide;
  // An index keeps its form, so that a quotient and a remainder can still cancel in an address.
  if (floors && node->is_index && b->op != Op::constant && Facts().range(b).low >= 0) return node;
  if (b.as_integer() > 0 && (floors || !is_signed)) {
    return ir::make(wants_quotient ? Op::divide : Op::modulo, node.dtype(), node->args);
  }
  const Expr negates = is_signed ? b == -1 : Expr(false);
  const Expr divisor = select(b == 0 || negates, constant(b.dtype(), 1), b);
  const Expr quotient = ir::make(Op::trunc_divide, a.dtype(), {a, divisor});
  const Expr rest = a - quotient * divisor;
  const Expr rounded_up = floors ? rest != 0 && (rest < 0) != (b < 0) : Expr(false);
  if (!wants_quotient) return select(rounded_up, rest + b, rest);
  return select(b == 0, 0, select(negates, -a, select(rounded_up, quotient - 1, quotient)));
}

Expr shift(const Expr& node) {
  const DType type = node.dtype();
  const int bits = 8 * size_in_bytes(type);
  const Expr& count = node->args[1];
  const Expr in_range = count >= 0 && count < bits;
  const Expr shifted =
      ir::make(node->op, type, {node->args[0], select(in_range, count, constant(type, bits - 1))});
  return node->op == Op::shift_right && is_signed_integer(type) ? shifted : select(in_range, shifted, 0);
}

Expr float_primitive(const Expr& node) {
  const Expr& a = node->args[0];
  const Expr& b = node->args.back();
  switch (node->op) {
    case Op::cast:
      if (node.dtype() == boolean) return a != 0;
      return is_float(node.dtype()) ? node : float_to_integer(node.dtype(), as_data(a));
    case Op::min:
    case Op::max:
      return float_extreme(node->op, a, b);
    case Op::less_equal:
      // On x86, Halide turns it into the opposite of >, which is true for NaN.
      return a < b || a == b;
    case Op::modulo:
      return float_modulo(a, as_data(b));
    case Op::trunc_divide:
      return select(a / b < 0, ceil(a / b), floor(a / b));
    case Op::sigmoid:
      return select(a < 0, exp(-abs(a)), 1) / (1 + exp(-abs(a)));
    default:
      return node;
  }
}

// Lanes that lie further apart are read one by one anyway, and a mask would give each a branch.
bool has_close_lanes(const Expr& load, size_t axis) {
  int64_t step = 1;
  for (const Dim& extent : load->tensor.shape() | std::views::drop(axis + 1))
    step = std::min<int64_t>(step * extent.as_integer().value_or(2), 2);
  return step < 2;
}

bool is_table(const Expr& node) {
  return node->op == Op::pick && node.dtype() == f32 && node->args.size() == 1 + table_entries &&
         node->args[0].dtype() == i32 &&
         std::ranges::all_of(node->args | std::views::drop(1),
                             [](const Expr& entry) { return entry->op == Op::constant; });
}

Expr primitive(const Expr& node) {
  if (node->args.empty() || node->op == Op::load) return node;
  const Expr& a = node->args[0];
  const Expr& b = node->args.back();
  if (is_float(a.dtype())) return float_primitive(node);
  switch (node->op) {
    case Op::cast:
      return node.dtype() == boolean ? a != 0 : node;
    case Op::divide:
    case Op::modulo:
    case Op::trunc_divide:
    case Op::trunc_modulo:
      return integer_division(node);
    case Op::shift_left:
    case Op::shift_right:
      return shift(node);
    case Op::pick:
      return as_selects(node);
    case Op::abs:
      return select(a < 0, -a, a);
    case Op::min:
    case Op::max:
      if (a.dtype() != boolean) return node;
      return node->op == Op::min ? a && b : a || b;
    case Op::less:
      return a.dtype() == boolean ? !a && b : node;
    case Op::less_equal:
      return a.dtype() == boolean ? !a || b : node;
    default:
      return node;
  }
}

}  // namespace

Expr to_primitives(const Expr& expr, ExtraPrimitives extra) {
  const Expr without_math = ir::rewrite(expr, [&](const Expr& node) {
    const Expr expanded =
        node.dtype() == f32 && node->op >= Op::exp ? expand_math(node, extra.tables) : Expr();
    return expanded.defined() ? expanded : expand_half_cast(node, extra.f16_casts);
  });
  return ir::rewrite(without_math, [&](const Expr& node) {
    return extra.tables && is_table(node) ? node : primitive(node);
  });
}

Expr with_safe_loads(const Expr& expr, const Facts& facts, const std::function<bool(const Expr&)>& varies) {
  const auto make_safe = [&](const Expr& load, const Facts& /*where_chosen*/, const Expr& guard) {
    if (!guard.defined()) return load;
    std::vector<Expr> args = load->args;
    Expr may_run = true;
    for (size_t axis = 0; axis < args.size(); ++axis) {
      Expr& index = args[axis];
      const Dim& extent = load->tensor.dim(axis);
      if (facts.proves_in_range(index, extent)) continue;
      if (facts.proves(extent > 0) && !(index->is_index && varies(index) && has_close_lanes(load, axis))) {
        index = facts.simplify(clamp(index, 0, extent - 1));
      } else {
        may_run = facts.simplify(may_run && index >= 0 && index < extent);
      }
    }
    if (may_run.as_integer() != 1) args.push_back(may_run);
    return ir::with_args(load, std::move(args));
  };
  return ir::rewrite_loads(expr, facts, make_safe);
}

}  // namespace weft
