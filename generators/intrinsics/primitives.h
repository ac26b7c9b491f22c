#pragma once
// Rewrites Weft's IR into the subset that Halide translates faithfully.

#include "weft/dsl/facts.h"

namespace weft {

/// What a target has instructions for, beyond what all have.
struct ExtraPrimitives {
  bool f16_casts = false;  ///< Between f16 and f32.
  bool tables = false;     ///< A `pick` among `table_entries` f32 constants.
};

/// `expr` with Weft's number rules spelled out in operations that the hardware has. In the result:
///  - a shift's count is in range, and a float cast to an integer is either in range or not used;
///  - integers are divided only by a positive constant or an index that is not negative, or with
///  `trunc_divide` by a divisor that cannot trap;
///  - there is no `pick`, no `less_equal` or `min` or `max` of floats, and no arithmetic on bools;
///  - halves are only reinterpreted and selected;
///  - the `extra` primitives are the exceptions.
Expr to_primitives(const Expr& expr, ExtraPrimitives extra = {});

/// `expr` with every load safe to run whether or not its `select` chooses it. Where clamping would not do, or
/// would break up a vector, the load gets the condition under which it may run as one more argument.
Expr with_safe_loads(const Expr& expr, const Facts& facts, const std::function<bool(const Expr&)>& varies);

}  // namespace weft
