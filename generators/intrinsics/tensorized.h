#pragma once
// Emits a tensorized loop as calls of its intrinsic.

#include "emit/expr_emitter.h"

namespace weft {

/// All iterations of an unrolled loop as calls of its intrinsic, or else of the first built-in one that the
/// target has and whose definition matches. Undefined if there is none, and the loop then runs as it is
/// written.
Halide::Internal::Stmt emit_tensorized(const stmt::For& loop, const EmitPoint& at, Symbols& symbols);

/// The intrinsics whose terms `loop` sums, best first: the one that it names, and the built-in ones for
/// integers.
std::vector<const Intrinsic*> intrinsics_for(const stmt::For& loop);

}  // namespace weft
