#pragma once
// Rewrites of a script's loops. Each takes a `For`, and throws `Refusal` if the result could differ.

#include "script_accesses.h"

namespace weft::scripts {

/// Why a rewrite cannot be made. Whoever asked for it says what was asked, and where.
struct Refusal {
  std::string reason;
};

Stmt with_kind(const Stmt& loop, LoopKind kind);

/// Refuses a loop whose rounds a `Break` ties to their order.
void require_no_break(const Stmt& loop);

/// Into "name.outer", which keeps a parallel kind, and "name.inner", which keeps any other.
Stmt split(const Stmt& loop, int factor);

/// `names` are those of `loop` and of the loops directly inside it.
Stmt fuse(const Stmt& loop, const std::vector<std::string>& names, const std::string& fused);

/// `loop`, at the end of `path`, is the outermost of `names`.
Stmt reorder(const Path& path, const Stmt& loop, const std::vector<std::string>& names);

/// A vectorized or unrolled loop in the form that the generator wants: with a constant extent, and with the
/// guards of `split` tested once for all its rounds.
Stmt with_full_rounds(const Stmt& loop);

}  // namespace weft::scripts
