#pragma once
// Unrolled sums of narrow products, as the instructions that add several products to each lane at once.

#include "emit/expr_emitter.h"

namespace weft {

/// All iterations of `loop` as one statement, if it only adds products to one vector of 32-bit sums and the
/// target has an instruction that is exact for their operands. Otherwise an undefined statement.
Halide::Internal::Stmt emit_dot_product(const stmt::For& loop, const EmitPoint& at, Symbols& symbols);

/// Whether some loop in `statement` adds products of unsigned and signed bytes, four at a time.
bool has_byte_dot_product(const Stmt& statement);

}  // namespace weft
