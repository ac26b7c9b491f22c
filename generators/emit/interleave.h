#pragma once
// Reorders independent arithmetic to hide its latency.

#include <Halide.h>

namespace weft {

/// Mixes the instructions of neighbouring stores that each end a long chain of arithmetic, `ways` at a time.
/// A CPU looks only so far ahead, and waits on each step of a lone chain such as that of exp.
Halide::Internal::Stmt interleave_long_chains(const Halide::Internal::Stmt& body, size_t ways);

}  // namespace weft
