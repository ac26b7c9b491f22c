#pragma once
// Emits a short unrolled loop inside a vector loop with whole loads and stores, where one iteration alone
// would go element by element.

#include "emit/expr_emitter.h"

namespace weft {

/// All iterations of `loop` as one statement, if together they read or write neighbouring elements for each
/// lane. Otherwise an undefined statement.
Halide::Internal::Stmt emit_transposing(const stmt::For& loop, const EmitPoint& at, Symbols& symbols);

}  // namespace weft
