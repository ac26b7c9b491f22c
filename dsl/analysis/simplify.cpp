// Puts index arithmetic in canonical form, and folds the comparisons and choices that facts settle.

#include <algorithm>
#include <numeric>

#include "analysis/reasoner.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/rewriting.h"

namespace weft {
namespace {

Expr truth(bool value) { return ir::integer(value ? 1 : 0, boolean); }

bool all_constant(const std::vector<Expr>& args) {
  return std::ranges::all_of(args, [](const Expr& arg) { return arg->op == Op::constant; });
}

/// `value` as `divisor * whole + rest`, with as much in `whole` as divides evenly.
struct Division {
  Polynomial whole, rest;

  Division(const Polynomial& value, int64_t divisor) {
    whole.constant = floor_divide(value.constant, divisor);
    rest.constant = value.constant - whole.constant * divisor;
    for (const auto& [atom, count] : value.terms) {
      if (count % divisor == 0) {
        whole.terms[atom] += count / divisor;
      } else if (is_multiple(atom, count, divisor)) {
        const int64_t step = divisor / std::gcd(count, divisor);
        whole.terms[ir::make(Op::divide, i32, {atom, ir::integer(step)})] += count * step / divisor;
      } else {
        rest.terms[atom] = count;
      }
    }
  }
};

bool fits_i32(const Range& range) { return range.low >= INT32_MIN && range.high <= INT32_MAX; }

// The canonical form of `(n - 1) / 4` would otherwise hold `n + 3`, which the largest sizes overflow.
bool could_overflow(const Polynomial& rest, const Range& known) {
  return rest.constant > 0 && known.high > INT32_MAX;
}

}  // namespace

int64_t constant_divisor(const Expr& atom, Op op) {
  return atom->op == op ? std::max<int64_t>(atom->args[1].as_integer().value_or(0), 0) : 0;
}

Expr Reasoner::simplify(const Expr& expr) {
  if (expr->op == Op::constant) return expr;
  if (const auto found = simplified_.find(expr.node()); found != simplified_.end())
    return found->second.second;
  Expr result = expr.dtype() == i32 ? polynomial(expr).to_expr() : simplify_node(expr);
  if (ir::same(result, expr)) result = expr;
  simplified_[expr.node()] = {expr, result};
  return result;
}

Expr Reasoner::simplify_node(const Expr& expr) {
  switch (expr->op) {
    case Op::select:
    case Op::pick:
    case Op::logical_and:
    case Op::logical_or:
      return simplify_choice(expr);
    default:
      break;
  }
  std::vector<Expr> args;
  args.reserve(expr->args.size());
  for (const Expr& arg : expr->args) args.push_back(simplify(arg));
  const Expr result = ir::with_args(expr, std::move(args));
  if (result->args.empty() || result->op == Op::load) return result;
  // Such a cast keeps a product from fusing. `as_data` drops it if the operand is no longer a product.
  if (result->op == Op::cast && is_float(result.dtype()) && result->args[0].dtype() == result.dtype())
    return as_data(result->args[0]);
  if (result->op == Op::checked_index) {
    const Expr& index = result->args[0];
    const bool proven = index.dtype() == i32 && index->is_index && proves_not_negative(polynomial(index)) &&
                        proves_not_negative(polynomial(result->args[1]).minus(polynomial(index)).plus(-1));
    return proven ? index : result;
  }
  // Floats are left to the generator, so that a schedule cannot change which approximation a value gets.
  if (all_constant(result->args) && !is_float(result.dtype())) return evaluate(result);
  return result.dtype() == boolean && result->args[0].dtype() == i32 ? simplify_comparison(result) : result;
}

Expr Reasoner::simplify_comparison(const Expr& expr) {
  if (expr->op == Op::cast) return expr;
  const Polynomial gap = polynomial(expr->args[1]).minus(polynomial(expr->args[0]));
  const auto at_least = [&](int64_t least) { return proves_not_negative(gap.plus(-least)); };
  const auto at_most = [&](int64_t most) { return proves_not_negative(gap.times(-1).plus(most)); };
  if (expr->op == Op::less || expr->op == Op::less_equal) {
    const int64_t least = expr->op == Op::less ? 1 : 0;
    if (at_least(least)) return truth(true);
    return at_most(least - 1) ? truth(false) : expr;
  }
  if (at_least(1) || at_most(-1)) return truth(expr->op == Op::not_equal);
  return at_least(0) && at_most(0) ? truth(expr->op == Op::equal) : expr;
}

Expr Reasoner::simplify_choice(const Expr& expr) {
  const Expr first = simplify(expr->args[0]);
  const size_t count = expr->args.size() - 1;
  if (const auto known = first.as_integer()) {
    if (expr->op == Op::select) return simplify(expr->args[*known != 0 ? 1 : 2]);
    if (expr->op == Op::pick) return simplify(expr->args[1 + std::min<uint64_t>(*known, count - 1)]);
    return (*known != 0) == (expr->op == Op::logical_and) ? simplify(expr->args[1]) : first;
  }
  std::vector<Expr> args = {first};
  for (size_t i = 1; i <= count; ++i) args.push_back(simplify(expr->args[i]));
  if (const auto second = args[1].as_integer(); second && count == 1) {
    return (*second != 0) == (expr->op == Op::logical_and) ? first : args[1];
  }
  return ir::with_args(expr, std::move(args));
}

Polynomial Reasoner::polynomial(const Expr& expr) {
  if (expr->op == Op::constant) return Polynomial::number(expr->integer);
  if (const auto found = polynomials_.find(expr.node()); found != polynomials_.end())
    return found->second.second;
  const bool takes_proofs =
      expr->op == Op::min || expr->op == Op::max ||
      ((expr->op == Op::divide || expr->op == Op::modulo) && !expr->args[1].as_integer());
  const bool is_kept = takes_proofs && expr->is_index && newest_ != nullptr;
  // Inside a proof there are fewer steps left, so the answer may differ.
  Polynomial result = is_kept && proof_depth_ == 0 ? remembered(expr) : canonical(expr);
  polynomials_[expr.node()] = {expr, result};
  return result;
}

Polynomial Reasoner::remembered(const Expr& expr) {
  auto& [mutex, forms] = *newest_->memory;
  std::unique_lock lock(mutex);
  if (const auto found = forms.find(expr); found != forms.end()) return found->second;
  lock.unlock();
  Polynomial form = canonical(expr);
  lock.lock();
  return forms.emplace(expr, std::move(form)).first->second;
}

Polynomial Reasoner::canonical(const Expr& expr) {
  switch (expr->op) {
    case Op::add:
    case Op::subtract:
    case Op::multiply:
    case Op::negate:
      if (expr->is_index) return arithmetic(expr);
      break;
    case Op::min:
    case Op::max:
      return extreme(expr->op, polynomial(expr->args[0]), polynomial(expr->args[1]));
    case Op::divide:
    case Op::modulo:
      if (const Polynomial divisor = polynomial(expr->args[1]);
          expr->is_index && divisor.is_constant() && divisor.constant > 0) {
        const Polynomial value = polynomial(expr->args[0]);
        return expr->op == Op::divide ? quotient(value, divisor.constant)
                                      : remainder(value, divisor.constant);
      }
      if (const std::optional<Polynomial> exact = divided_by_size(expr)) return *exact;
      break;
    default:
      break;
  }
  const Expr result = simplify_node(expr);
  // Data must stay data, or the arithmetic around it would no longer wrap.
  if (!expr->is_index && result->is_index && result->op != Op::constant) {
    const bool is_chosen = expr->op == Op::select || expr->op == Op::pick;
    if (is_chosen || fits_i32(range(polynomial(result)))) return Polynomial::atom(as_data(result));
    // An operand has become a constant, and this operation itself may have to wrap.
    std::vector<Expr> args = result->args;
    for (Expr& arg : args) {
      if (arg->op != Op::constant && arg.dtype() == i32) arg = as_data(arg);
    }
    const Expr wrapping = ir::with_args(result, args);
    return Polynomial::atom(wrapping->is_index ? as_data(wrapping) : wrapping);
  }
  return result->op == expr->op ? settled(result) : polynomial(result);
}

Polynomial Reasoner::arithmetic(const Expr& expr) {
  const Polynomial a = polynomial(expr->args[0]);
  if (expr->op == Op::negate) return a.times(-1);
  const Polynomial b = polynomial(expr->args[1]);
  return expr->op == Op::multiply ? a.times(b) : recombine(a.plus(b, expr->op == Op::add ? 1 : -1));
}

// An atom, or its value if it can have only one.
Polynomial Reasoner::settled(const Expr& atom) {
  const Range known = atom_range(atom);
  const bool keeps_check = atom->op == Op::checked_index;
  return known.low == known.high && !keeps_check ? Polynomial::number(known.low) : Polynomial::atom(atom);
}

// The largest proper factor `step` of `divisor` such that `value` is a multiple of it plus something below
// it.
int64_t Reasoner::common_step(const Polynomial& value, int64_t divisor) {
  int64_t best = 1;
  for (const auto& [atom, count] : value.terms) {
    const int64_t step = std::gcd(count, divisor);
    if (step <= best || step == divisor) continue;
    const Range small = range(Division(value, step).rest);
    if (small.low >= 0 && small.high < step) best = step;
  }
  return best;
}

Polynomial Reasoner::quotient(const Polynomial& value, int64_t divisor) {
  const auto [whole, rest] = Division(value, divisor);
  const Range known = range(rest);
  if (floor_divide(known.low, divisor) == floor_divide(known.high, divisor)) {
    return whole.plus(floor_divide(known.low, divisor));
  }
  if (const int64_t step = common_step(rest, divisor); step > 1) {
    return whole.plus(quotient(Division(rest, step).whole, divisor / step));
  }
  if (rest.terms.size() == 1 && rest.terms.begin()->second == 1) {
    const Expr& atom = rest.terms.begin()->first;
    if (const int64_t inner = constant_divisor(atom, Op::divide); inner > 0 && inner * divisor <= INT32_MAX) {
      return whole.plus(quotient(Polynomial::of(atom->args[0]).plus(rest.constant * inner), inner * divisor));
    }
    if (const int64_t period = constant_divisor(atom, Op::modulo);
        period > 0 && period % divisor == 0 && rest.constant == 0) {
      return whole.plus(remainder(quotient(Polynomial::of(atom->args[0]), divisor), period / divisor));
    }
  }
  const int64_t borrowed = could_overflow(rest, known) ? 1 : 0;
  const Polynomial dividend = rest.plus(-borrowed * divisor);
  const auto divided = [&](const Polynomial& top) {
    return settled(ir::make(Op::divide, i32, {top.to_expr(), ir::integer(divisor)}));
  };
  // What was taken out may be all that kept the dividend within 32 bits.
  if (!fits_i32(range(dividend)) && fits_i32(range(value))) return divided(value);
  return whole.plus(borrowed).plus(divided(dividend));
}

Polynomial Reasoner::remainder(const Polynomial& value, int64_t divisor) {
  const Polynomial rest = Division(value, divisor).rest;
  const Range known = range(rest);
  if (floor_divide(known.low, divisor) == floor_divide(known.high, divisor)) {
    return rest.plus(-floor_divide(known.low, divisor) * divisor);
  }
  if (const int64_t step = common_step(rest, divisor); step > 1) {
    const Division parts(rest, step);
    return parts.rest.plus(remainder(parts.whole, divisor / step), step);
  }
  for (const auto& [atom, count] : rest.terms) {
    if (const int64_t period = constant_divisor(atom, Op::modulo);
        count == 1 && period > 0 && period % divisor == 0) {
      return remainder(rest.without(atom).plus(Polynomial::of(atom->args[0])), divisor);
    }
  }
  const Polynomial dividend = rest.plus(could_overflow(rest, known) ? -divisor : 0);
  const bool needs_whole = !fits_i32(range(dividend)) && fits_i32(range(value));
  return settled(
      ir::make(Op::modulo, i32, {(needs_whole ? value : dividend).to_expr(), ir::integer(divisor)}));
}

Polynomial Reasoner::extreme(Op op, const Polynomial& a, const Polynomial& b) {
  const bool of_data = !a.to_expr()->is_index || !b.to_expr()->is_index;
  const auto chosen = [&](const Polynomial& value) {
    const Expr expr = value.to_expr();
    const bool must_become_data = of_data && expr->is_index && !value.is_constant();
    return must_become_data ? Polynomial::atom(ir::make(Op::cast, i32, {expr})) : value;
  };
  if (proves_not_negative(b.minus(a))) return chosen(op == Op::min ? a : b);
  if (proves_not_negative(a.minus(b))) return chosen(op == Op::min ? b : a);
  // What both sides share goes outside, where it can cancel.
  Polynomial shared;
  for (const auto& [atom, count] : a.terms) {
    if (b.coefficient(atom) == count && !of_data) shared.terms[atom] = count;
  }
  return shared.plus(settled(ir::make(op, i32, {a.minus(shared).to_expr(), b.minus(shared).to_expr()})));
}

// `(a * n + b) / n` is `a`, and the remainder is `b`, if `b` lies below `n`. Flattened indices make this
// pattern.
std::optional<Polynomial> Reasoner::divided_by_size(const Expr& division) {
  const Polynomial by = polynomial(division->args[1]);
  if (!division->is_index || by.is_constant()) return std::nullopt;
  const Polynomial value = polynomial(division->args[0]);
  const auto& [leading, leading_count] = *by.terms.begin();
  Polynomial whole;
  for (const auto& [atom, count] : value.terms) {
    if (const std::optional<Polynomial> others = without_factors(atom, leading);
        others && count % leading_count == 0)
      whole = whole.plus(*others, count / leading_count);
  }
  const Polynomial rest = value.minus(whole.times(by));
  if (!proves_not_negative(rest) || !proves_not_negative(by.minus(rest).plus(-1))) return std::nullopt;
  return division->op == Op::divide ? whole : rest;
}

// The same as `recombine` for a divisor that is no constant, where `atom` has the remainder as a factor.
std::optional<Polynomial> Reasoner::recombined_by_size(const Polynomial& value, const Expr& atom) {
  if (!atom->is_index || (atom->op != Op::modulo && atom->op != Op::multiply)) return std::nullopt;
  for (const Expr& rest : factors_of(atom)) {
    if (rest->op != Op::modulo || rest->args[1].as_integer()) continue;
    const Polynomial multiple = without_factors(atom, rest).value().times(value.coefficient(atom));
    const Polynomial by = Polynomial::of(rest->args[1]);
    const Polynomial upper =
        Polynomial::atom(ir::make(Op::divide, i32, rest->args)).times(by).times(multiple);
    const auto present = [&](const auto& term) { return value.coefficient(term.first) == term.second; };
    if (std::ranges::all_of(upper.terms, present) && range(by).low > 0)
      return value.without(atom).minus(upper).plus(Polynomial::of(rest->args[0]).times(multiple));
  }
  return std::nullopt;
}

// `x / n * n + x % n` is `x`. Fused loops make this pattern.
Polynomial Reasoner::recombine(Polynomial value) {
  if (value.terms.size() < 2) return value;
  for (const auto& [atom, count] : value.terms) {
    if (const std::optional<Polynomial> fewer = recombined_by_size(value, atom)) return recombine(*fewer);
    const int64_t divisor = constant_divisor(atom, Op::modulo);
    if (divisor == 0 || !atom->is_index) continue;
    const Polynomial whole = Polynomial::of(atom->args[0]);
    const Polynomial upper = quotient(whole, divisor).times(count * divisor);
    const auto present = [&](const auto& term) { return value.coefficient(term.first) == term.second; };
    if (!upper.is_constant() && std::ranges::all_of(upper.terms, present)) {
      return recombine(value.without(atom).minus(upper).plus(whole, count));
    }
  }
  return value;
}

}  // namespace weft
