#pragma once
// Other forms of an expression that keep its meaning.

#include "weft/dsl/ir.h"

namespace weft {

/// A `pick` as a chain of selects.
Expr as_selects(const Expr& pick);

/// `value` as if it had been stored and read again, so that arithmetic on it wraps, even if it is a constant.
Expr as_data(const Expr& value);

}  // namespace weft
