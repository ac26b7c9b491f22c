#pragma once
// Cuts a loop into several, and joins two. Both throw `IllegalEdit` if a result could change.

#include "dependences/accesses.h"
#include "scripts/band.h"

namespace weft::scripts {

/// A copy of `loop`, which stands at the end of `path`, around each part of its body. Adds those to
/// `records`.
Stmt distributed(const Path& path, const Stmt& loop, LoopRecords& records);

using LoopTest = std::function<bool(const Stmt&)>;
/// `body` with each loop that `is_second` moved into the one just before it, if that `is_first`. Nothing if
/// there is no such pair.
std::optional<Stmt> with_loops_joined(const Stmt& body, const LoopTest& is_first, const LoopTest& is_second);

}  // namespace weft::scripts
