#pragma once
// An unrolled loop inside a vector loop, whose iterations are emitted together.

#include "emit/expr_emitter.h"
#include "weft/dsl/stmt.h"

namespace weft {

struct UnrolledLoop {
  const stmt::For& loop;
  const EmitPoint& at;
  const Symbols& symbols;

  [[nodiscard]] int count() const { return static_cast<int>(loop.extent->integer); }
  [[nodiscard]] Expr in_iteration(const Expr& expr, int iteration) const;
  /// Whether `load` moves by `step` elements with each step of `counter`.
  [[nodiscard]] bool has_step(const Expr& load, const Expr& counter, int step) const;
};

}  // namespace weft
