// Adds and multiplies sums of atoms, and converts them to and from expressions.

#include "analysis/polynomial.h"

#include <algorithm>

namespace weft {
namespace {

// Far beyond any index, yet the sum of two such numbers fits 64 bits.
constexpr int64_t limit = int64_t{1} << 61;

Expr product_of(const Expr& a, const Expr& b) {
  std::vector<Expr> factors = factors_of(a);
  for (const Expr& factor : factors_of(b)) factors.push_back(factor);
  std::ranges::sort(factors, ir::Before());
  Expr product = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) product = ir::make(Op::multiply, i32, {product, factors[i]});
  return product;
}

}  // namespace

int64_t saturating_add(int64_t a, int64_t b) { return std::clamp(a + b, -limit, limit); }

int64_t saturating_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? limit : -limit;
  return std::clamp(product, -limit, limit);
}

std::vector<Expr> factors_of(const Expr& atom) {
  if (atom->op != Op::multiply || !atom->is_index) return {atom};
  std::vector<Expr> factors = factors_of(atom->args[0]);
  factors.push_back(atom->args[1]);
  return factors;
}

std::optional<Polynomial> without_factors(const Expr& atom, const Expr& part) {
  std::vector<Expr> factors = factors_of(atom);
  for (const Expr& wanted : factors_of(part)) {
    const auto found =
        std::ranges::find_if(factors, [&](const Expr& each) { return ir::same(each, wanted); });
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  Polynomial rest = Polynomial::number(1);
  for (const Expr& factor : factors) rest = rest.times(Polynomial::atom(factor));
  return rest;
}

Polynomial Polynomial::of(const Expr& expr) {
  if (expr->op == Op::constant) return number(expr->integer);
  if (!expr->is_index) return atom(expr);
  if (expr->op == Op::multiply) return of(expr->args[0]).times(of(expr->args[1]));
  if (expr->op != Op::add && expr->op != Op::subtract) return atom(expr);
  return of(expr->args[0]).plus(of(expr->args[1]), expr->op == Op::add ? 1 : -1);
}

int64_t Polynomial::coefficient(const Expr& atom) const {
  const auto found = terms.find(atom);
  return found == terms.end() ? 0 : found->second;
}

Polynomial Polynomial::without(const Expr& atom) const {
  Polynomial result = *this;
  result.terms.erase(atom);
  return result;
}

Polynomial Polynomial::plus(const Polynomial& other, int64_t multiple) const {
  Polynomial result = *this;
  result.constant = saturating_add(constant, saturating_multiply(other.constant, multiple));
  for (const auto& [atom, count] : other.terms) {
    int64_t& total = result.terms[atom];
    total = saturating_add(total, saturating_multiply(count, multiple));
    if (total == 0) result.terms.erase(atom);
  }
  return result;
}

Polynomial Polynomial::times(const Polynomial& other) const {
  Polynomial result = times(other.constant);
  for (const auto& [right, right_count] : other.terms) {
    result = result.plus(atom(right), saturating_multiply(constant, right_count));
    for (const auto& [left, left_count] : terms) {
      result = result.plus(atom(product_of(left, right)), saturating_multiply(left_count, right_count));
    }
  }
  return result;
}

Expr Polynomial::to_expr() const {
  std::vector<std::pair<Expr, int64_t>> ordered(terms.begin(), terms.end());
  std::ranges::stable_sort(ordered, [](const auto& a, const auto& b) {
    return std::pair(a.second > 0, std::abs(a.second)) > std::pair(b.second > 0, std::abs(b.second));
  });
  const bool constant_first = ordered.empty() || ordered[0].second < 0;
  Expr sum = constant_first ? ir::integer(constant) : Expr();
  const auto append = [&](const Expr& size, int64_t sign) {
    sum = sum.defined() ? ir::make(sign > 0 ? Op::add : Op::subtract, i32, {sum, size}) : size;
  };
  for (const auto& [atom, count] : ordered) {
    append(std::abs(count) == 1 ? atom : ir::make(Op::multiply, i32, {atom, ir::integer(std::abs(count))}),
           count);
  }
  if (!constant_first && constant != 0) append(ir::integer(std::abs(constant)), constant);
  return sum;
}

}  // namespace weft
