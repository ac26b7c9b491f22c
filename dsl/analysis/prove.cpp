// Finds constant ranges of integer expressions, and proves inequalities between them.

#include <algorithm>

#include "analysis/reasoner.h"

namespace weft {
namespace {

using Kind = Facts::Fact::Kind;

Range type_range(DType type) {
  if (size_in_bytes(type) == 8) return {saturating_add(INT64_MIN / 2, 0), saturating_add(INT64_MAX / 2, 0)};
  if (type == i32) return {INT32_MIN, INT32_MAX};
  return {lowest(type)->integer, highest(type)->integer};
}

Range hull(const Range& a, const Range& b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Range sum(const Range& a, const Range& b) {
  return {saturating_add(a.low, b.low), saturating_add(a.high, b.high)};
}

Range product(const Range& a, const Range& b) {
  const auto [low, high] =
      std::minmax({saturating_multiply(a.low, b.low), saturating_multiply(a.low, b.high),
                   saturating_multiply(a.high, b.low), saturating_multiply(a.high, b.high)});
  return {low, high};
}

}  // namespace

Range Reasoner::range(const Polynomial& value) {
  Range total{value.constant, value.constant};
  for (const auto& [atom, count] : value.terms) total = sum(total, product(atom_range(atom), {count, count}));
  return total;
}

Range Reasoner::range(const Expr& integer) {
  if (integer.dtype() == i32) return range(polynomial(integer));
  return size_in_bytes(integer.dtype()) == 8 ? type_range(integer.dtype()) : atom_range(integer);
}

Range Reasoner::atom_range(const Expr& atom) {
  if (atom->op == Op::constant) return {atom->integer, atom->integer};
  if (const auto found = ranges_.find(atom.node()); found != ranges_.end()) return found->second.second;
  Range known = operation_range(atom);
  if (!atom->is_index) {
    // Data that may wrap can have any value.
    const Range possible = type_range(atom.dtype());
    if (known.low < possible.low || known.high > possible.high) known = possible;
  }
  for (const Facts::Fact* fact = newest_; fact != nullptr; fact = fact->older.get()) {
    if (fact->kind == Kind::not_negative || fact->subject->hash != atom->hash ||
        !ir::same(fact->subject, atom))
      continue;
    known = {std::max(known.low, fact->range.low), std::min(known.high, fact->range.high)};
  }
  ranges_[atom.node()] = {atom, known};
  return known;
}

Range Reasoner::operation_range(const Expr& atom) {
  const auto arg = [&](size_t position) {
    const Expr& part = atom->args[position];
    return size_in_bytes(part.dtype()) == 8 ? type_range(part.dtype()) : atom_range(part);
  };
  switch (atom->op) {
    case Op::size:
      return {atom->traits.least, atom->traits.most};
    case Op::checked_index:
      return {0, std::max<int64_t>(arg(1).high - 1, 0)};
    case Op::cast:
      return is_float(atom->args[0].dtype()) || atom.dtype() == boolean ? type_range(atom.dtype()) : arg(0);
    case Op::add:
      return sum(arg(0), arg(1));
    case Op::subtract:
      return sum(arg(0), product(arg(1), {-1, -1}));
    case Op::multiply:
      return product(arg(0), arg(1));
    case Op::min:
      return {std::min(arg(0).low, arg(1).low), std::min(arg(0).high, arg(1).high)};
    case Op::max:
      return {std::max(arg(0).low, arg(1).low), std::max(arg(0).high, arg(1).high)};
    case Op::abs: {
      const Range value = arg(0);
      return {std::max({value.low, -value.high, int64_t{0}}), std::max(value.high, -value.low)};
    }
    case Op::select:
    case Op::pick: {
      Range all = arg(1);
      for (size_t i = 2; i < atom->args.size(); ++i) all = hull(all, arg(i));
      return all;
    }
    case Op::divide: {
      const Range value = arg(0);
      const Range divisor = arg(1);
      // In code that cannot be reached, facts contradict each other and leave a range empty.
      if (divisor.low < 0 || divisor.high < divisor.low) break;
      if (divisor.low == 0) return hull(value, {0, 0});
      return {std::min(floor_divide(value.low, divisor.low), floor_divide(value.low, divisor.high)),
              std::max(floor_divide(value.high, divisor.low), floor_divide(value.high, divisor.high))};
    }
    case Op::modulo:
      if (arg(1).low < 0) break;
      return {0, std::max<int64_t>(arg(1).high - 1, 0)};
    case Op::bitwise_and:
      if (arg(1).low < 0) break;
      return {0, arg(1).high};
    default:
      break;
  }
  return type_range(atom.dtype());
}

bool Reasoner::proves_not_negative(const Polynomial& value) {
  // The search branches, so it gives up past these.
  constexpr int deepest = 6;
  constexpr int most_steps = 48;
  const Range known = range(value);
  if (known.low >= 0) return true;
  if (proof_depth_ == 0) proof_steps_ = 0;
  if (known.high < 0 || proof_depth_ == deepest || ++proof_steps_ > most_steps) return false;
  ++proof_depth_;
  const bool proven = proves_from_inequality(value) || proves_by_taking_apart(value);
  --proof_depth_;
  return proven;
}

bool Reasoner::proves_from_inequality(const Polynomial& value) {
  for (const Facts::Fact* fact = newest_; fact != nullptr; fact = fact->older.get()) {
    if (fact->kind != Kind::not_negative) continue;
    for (const auto& [atom, count] : fact->low.terms) {
      const int64_t wanted = value.coefficient(atom);
      if (wanted / count <= 0 || wanted % count != 0) continue;
      // A step that brings in more atoms than it takes out is not followed further.
      const Polynomial rest = recombine(value.plus(fact->low, -wanted / count));
      const bool has_grown = rest.terms.size() > value.terms.size();
      if (has_grown ? range(rest).low >= 0 : proves_not_negative(rest)) return true;
      break;
    }
  }
  return false;
}

bool Reasoner::proves_by_taking_apart(const Polynomial& value) {
  for (const auto& [atom, count] : value.terms) {
    const bool has_parts = atom->op == Op::min || atom->op == Op::max || atom->op == Op::select ||
                           atom->op == Op::checked_index || atom->op == Op::cast || atom->op == Op::modulo ||
                           (atom->op == Op::divide && atom->is_index);
    if (!has_parts) continue;
    if (proves_by_parts(value.without(atom), atom, count)) return true;
    break;
  }
  for (const Facts::Fact* fact = newest_; fact != nullptr; fact = fact->older.get()) {
    if (fact->kind != Kind::loop || (fact->low.is_constant() && fact->high.is_constant())) continue;
    const auto uses_counter = [&](const auto& term) { return ir::uses(term.first, fact->subject); };
    if (std::ranges::none_of(value.terms, uses_counter)) continue;
    const std::optional<Polynomial> least = eliminate(value, false, fact);
    return least && proves_not_negative(recombine(*least));
  }
  return false;
}

// Whether `rest + count * atom` is at least 0, by what the atom is made of.
bool Reasoner::proves_by_parts(const Polynomial& rest, const Expr& atom, int64_t count) {
  const auto holds_with = [&](size_t position, int64_t offset = 0) {
    return proves_not_negative(rest.plus(Polynomial::of(atom->args[position]).plus(offset), count));
  };
  switch (atom->op) {
    case Op::min:
    case Op::max:
      if ((atom->op == Op::min) == (count > 0)) return holds_with(0) && holds_with(1);
      return holds_with(0) || holds_with(1);
    case Op::select:
      return holds_with(1) && holds_with(2);
    case Op::cast:
      return atom->args[0].dtype() == i32 && holds_with(0);
    case Op::checked_index:
      return count < 0 && holds_with(1, -1);
    case Op::modulo:
      return count < 0 && proves_not_negative(Polynomial::of(atom->args[1]).plus(-1)) && holds_with(1, -1);
    default: {
      const int64_t divisor = constant_divisor(atom, Op::divide);
      if (divisor == 0) {
        // `x / n <= rest` if `x < (rest + 1) * n`.
        const Polynomial by = Polynomial::of(atom->args[1]);
        return count == -1 && proves_not_negative(by.plus(-1)) &&
               proves_not_negative(rest.plus(1).times(by).minus(Polynomial::of(atom->args[0])).plus(-1));
      }
      const bool rounds = count > 0 && !is_multiple(atom->args[0], 1, divisor);
      const Polynomial scaled = Polynomial::of(atom->args[0]).plus(rounds ? 1 - divisor : 0);
      return proves_not_negative(rest.times(divisor).plus(scaled, count).plus(divisor - 1));
    }
  }
}

}  // namespace weft
