#pragma once
// Other forms of an expression that keep its meaning.

#include <optional>
#include <set>

#include "weft/dsl/ir.h"

namespace weft {

/// A `pick` as a chain of selects.
Expr as_selects(const Expr& pick);

/// Where `load` reads in its tensor, counted in elements.
Expr flat_offset(const Expr& load);

/// `value` as if it had been stored and read again: integer arithmetic on it wraps, even if it is a constant,
/// and a float product is rounded before anything is added to it.
Expr as_data(const Expr& value);

/// A kernel computes `a * b + c` without rounding the product. This forces the rounding where a product
/// has other uses among `roots`, which would see a different value, or where it becomes an operand of the
/// sum only once a choice is simplified away.
class ProductRounding {
 public:
  explicit ProductRounding(const std::vector<Expr>& roots);
  /// Whether every use of `operand` is one that a product could fuse with.
  [[nodiscard]] bool may_fuse(const Expr& operand) const { return !rounded_.contains(operand); }
  [[nodiscard]] Expr applied_to(const Expr& root) const;

 private:
  std::set<Expr, ir::Before> rounded_;
};

/// For a float sum or difference, the position of the product that fuses with it, if there is one.
std::optional<size_t> fused_operand(const Expr& sum);

}  // namespace weft
