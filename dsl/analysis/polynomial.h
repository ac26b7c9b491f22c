#pragma once
// The canonical form of index arithmetic.

#include <map>

#include "weft/dsl/ir.h"

namespace weft {

/// An exact integer: a constant plus multiples of atoms. An atom is any i32 expression that is not a sum.
struct Polynomial {
  std::map<Expr, int64_t, ir::Before> terms;
  int64_t constant = 0;

  static Polynomial number(int64_t value) { return {.constant = value}; }
  static Polynomial atom(const Expr& expr) { return {.terms = {{expr, 1}}}; }

  /// The sums and products at the top of `expr`, taken apart with nothing simplified.
  static Polynomial of(const Expr& expr);

  [[nodiscard]] bool is_constant() const { return terms.empty(); }
  [[nodiscard]] int64_t coefficient(const Expr& atom) const;
  [[nodiscard]] Polynomial without(const Expr& atom) const;
  [[nodiscard]] Polynomial plus(const Polynomial& other, int64_t multiple = 1) const;
  [[nodiscard]] Polynomial plus(int64_t value) const { return plus(number(value)); }
  [[nodiscard]] Polynomial minus(const Polynomial& other) const { return plus(other, -1); }
  [[nodiscard]] Polynomial times(int64_t factor) const { return Polynomial().plus(*this, factor); }
  [[nodiscard]] Polynomial times(const Polynomial& other) const;

  /// Largest multiples first, as an index is usually written.
  [[nodiscard]] Expr to_expr() const;
};

/// The factors of a product atom, or else the atom itself.
std::vector<Expr> factors_of(const Expr& atom);

/// What is left of the product `atom` without the factors of `part`, if it has them all.
std::optional<Polynomial> without_factors(const Expr& atom, const Expr& part);

// These stop at a size far beyond any index, so that reasoning about ranges cannot overflow.
int64_t saturating_add(int64_t a, int64_t b);
int64_t saturating_multiply(int64_t a, int64_t b);

/// For a positive divisor.
constexpr int64_t floor_divide(int64_t a, int64_t divisor) { return a / divisor - (a % divisor < 0 ? 1 : 0); }

}  // namespace weft
