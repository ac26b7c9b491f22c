#pragma once
// Restates the arithmetic that exporters do on shapes, in i64 and in floats, as arithmetic on i32 sizes.

#include "weft/dsl/ir.h"

namespace weft {

/// Undefined if there is no such form. What was computed in floats is equal under the `conditions` that this
/// adds.
Expr as_size_arithmetic(const Expr& expr, std::vector<Expr>& conditions);

}  // namespace weft
