#pragma once
// Index checks that one test ahead of a loop can settle.

#include "weft/dsl/stmt.h"

namespace weft::scripts {

/// The checks in an innermost loop whose indices stay the same, or move steadily with its counter.
class LiftedChecks {
 public:
  explicit LiftedChecks(const Stmt& loop);

  /// Holds only if none of them can fail. Undefined if there are none.
  [[nodiscard]] const Expr& condition() const { return condition_; }
  /// `expr` without them.
  [[nodiscard]] Expr settled(const Expr& expr) const;

 private:
  std::vector<Expr> checks_;
  Expr condition_;
};

}  // namespace weft::scripts
