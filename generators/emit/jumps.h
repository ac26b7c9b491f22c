#pragma once
// Loops that end early, in the terms that Halide has.

#include <set>

#include "weft/dsl/stmt.h"

namespace weft {

/// `statement` without `Repeat`, `Break` and `Continue`. Adds to `lockstep` the new variables that all lanes
/// of a vector loop can share.
Stmt without_jumps(const Stmt& statement, std::set<Tensor>& lockstep);

}  // namespace weft
