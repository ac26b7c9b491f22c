#pragma once
// Emits a tensorized loop as calls of its intrinsic.

#include "emit/expr_emitter.h"

namespace weft {

/// All iterations of an unrolled loop as calls of its intrinsic, or else of the first built-in one that the
/// target has and whose definition matches. Undefined if there is none, and the loop then runs as it is
/// written.
Halide::Internal::Stmt emit_tensorized(const stmt::For& loop, const EmitPoint& at, Symbols& symbols);

/// Whether `loop` could become calls of `intrinsic`, on a target that has it.
bool may_become(const stmt::For& loop, const Intrinsic& intrinsic);

}  // namespace weft
