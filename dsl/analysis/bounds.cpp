// Finds symbolic bounds of an index by eliminating data and loop counters from it.

#include <algorithm>

#include "analysis/reasoner.h"

namespace weft {
namespace {

bool has_data(const Expr& atom) {
  return !atom->is_index ||
         ir::contains(atom, [](const Expr& node) { return node->op == Op::checked_index; });
}

}  // namespace

std::optional<Polynomial> Reasoner::bound(Polynomial value, bool upper, const Facts::Fact* outer) {
  std::optional<Polynomial> result = eliminate(value, upper, nullptr);
  for (const Facts::Fact* fact = newest_; result && fact != outer; fact = fact->older.get()) {
    if (fact->kind != Facts::Fact::Kind::loop) continue;
    result = eliminate(*result, upper, fact);
    // The ends of a script's loop may be data.
    if (result) result = eliminate(*result, upper, nullptr);
  }
  return result;
}

std::optional<Polynomial> Reasoner::eliminate(const Polynomial& value, bool upper, const Facts::Fact* loop) {
  Polynomial total = Polynomial::number(value.constant);
  for (const auto& [atom, count] : value.terms) {
    const bool affected = loop == nullptr ? has_data(atom) : ir::uses(atom, loop->subject);
    const std::optional<Polynomial> part =
        affected ? eliminate_in_atom(atom, upper == (count > 0), loop) : Polynomial::atom(atom);
    if (!part) return std::nullopt;
    total = total.plus(*part, count);
  }
  return total;
}

std::optional<Polynomial> Reasoner::eliminate_in_atom(const Expr& atom, bool upper, const Facts::Fact* loop) {
  const Range known = atom_range(atom);
  const Polynomial by_range = Polynomial::number(upper ? known.high : known.low);
  const auto arg = [&](size_t position) {
    return eliminate(Polynomial::of(atom->args[position]), upper, loop);
  };
  // A condition may have narrowed the atom's range below what its parts give.
  const auto tightened = [&](const std::optional<Polynomial>& found) {
    if (!found || !found->is_constant()) return found ? *found : by_range;
    return Polynomial::number(upper ? std::min(found->constant, known.high)
                                    : std::max(found->constant, known.low));
  };
  const auto extreme_of = [&](Op op, size_t first) {
    std::optional<Polynomial> result = arg(first);
    for (size_t i = first + 1; i < atom->args.size() && result; ++i) {
      const std::optional<Polynomial> next = arg(i);
      result = next ? std::optional(extreme(op, *result, *next)) : std::nullopt;
    }
    return tightened(result);
  };
  switch (atom->op) {
    case Op::variable:
      if (loop == nullptr) break;
      return tightened(upper ? loop->high : loop->low);
    case Op::min:
    case Op::max:
      return extreme_of(atom->op, 0);
    case Op::select:
    case Op::pick:
      return extreme_of(upper ? Op::max : Op::min, 1);
    case Op::cast:
      if (atom->args[0].dtype() != i32) break;
      return tightened(arg(0));
    case Op::checked_index:
    case Op::modulo:
      if (!upper || atom->args[1].as_integer() || atom_range(atom->args[1]).low < 0) break;
      if (const auto extent = arg(1)) return extreme(Op::max, extent->plus(-1), {});
      break;
    case Op::divide:
      if (const int64_t divisor = constant_divisor(atom, Op::divide); divisor > 0) {
        if (const auto value = arg(0)) return tightened(quotient(*value, divisor));
      } else if (loop != nullptr && !ir::uses(atom->args[1], loop->subject) &&
                 atom_range(atom->args[1]).low > 0) {
        if (const auto value = arg(0))
          return tightened(polynomial(ir::make(Op::divide, i32, {value->to_expr(), atom->args[1]})));
      } else if (upper && atom_range(atom->args[0]).low >= 0 && atom_range(atom->args[1]).low >= 0) {
        return tightened(arg(0));
      }
      break;
    case Op::multiply: {
      if (!atom->is_index) break;
      // A product of factors that are not negative grows with each of them.
      Polynomial total = Polynomial::number(1);
      for (const Expr& factor : factors_of(atom)) {
        const auto part = eliminate(Polynomial::atom(factor), upper, loop);
        if (!part || atom_range(factor).low < 0) return by_range;
        total = total.times(upper || range(*part).low >= 0 ? *part : Polynomial());
      }
      return total;
    }
    default:
      break;
  }
  return by_range;
}

}  // namespace weft
