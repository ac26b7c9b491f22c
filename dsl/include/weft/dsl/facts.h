#pragma once
// Reasoning about index expressions. Any other integer expression is opaque here, but for its range.

#include <optional>

#include "weft/dsl/stmt.h"

namespace weft {

/// Constant bounds, both included.
struct Range {
  int64_t low, high;
};

/// Symbolic bounds, both included. An undefined one is unknown.
struct Interval {
  Expr low, high;
};

/// What is known at one place in a program: the ranges of the loops around it and the conditions that hold.
class Facts {
 public:
  [[nodiscard]] Facts with_loop(const Expr& counter, const Expr& begin, const Expr& extent) const;
  [[nodiscard]] Facts with_axes(const std::vector<Axis>& axes) const;
  /// `condition` must not read mutable storage.
  [[nodiscard]] Facts assuming(const Expr& condition) const;

  /// False also when the facts do not decide it.
  [[nodiscard]] bool proves(const Expr& condition) const;
  [[nodiscard]] bool proves_in_range(const Expr& index, const Expr& extent) const;
  [[nodiscard]] Range range(const Expr& integer) const;
  /// The least constant from 0 to `limit` that the i32 `count` is proven not to exceed. Tighter than `range`.
  [[nodiscard]] std::optional<int64_t> at_most(const Expr& count, int64_t limit) const;

  /// An equal expression, with index arithmetic in canonical form and the choices that are settled made.
  [[nodiscard]] Expr simplify(const Expr& expr) const;

  /// Bounds of `index` over all loops added since `outer`, in terms of what `outer` knows.
  [[nodiscard]] Interval bounds(const Expr& index, const Facts& outer) const;

  struct Fact;

 private:
  std::shared_ptr<const Fact> newest_;
};

namespace ir {

/// `map_parts` on every statement, with what is known at each expression. `rule` gets whole expressions.
Stmt rewrite_with_facts(const Stmt& statement, const Facts& facts,
                        const std::function<Expr(const Expr&, const Facts&)>& rule);

/// `map_parts`, giving each statement inside what is known there.
Stmt map_parts(const Stmt& statement, const Facts& facts, const std::function<Expr(const Expr&)>& on_expr,
               const std::function<Stmt(const Stmt&, const Facts&)>& on_stmt);

}  // namespace ir
}  // namespace weft
