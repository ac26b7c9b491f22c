#pragma once
// Transcendental functions that vectorize.

#include "weft/dsl/ir.h"

namespace weft {

/// The floats among which AVX-512 picks with one instruction.
constexpr int table_entries = 16;

/// For an f32 node that is exp, log, tanh, erf, sigmoid, sin, cos or pow: the same function as branch-free
/// arithmetic on the node's arguments, which suits vectors. Undefined for any other node.
///
/// The result shares subtrees, and needs its float arithmetic kept in the order given. It holds the bounds in
/// docs/language.md whether or not `a * b + c` is fused.
/// With `has_tables`, it may pick among `table_entries` constants.
Expr expand_math(const Expr& call, bool has_tables);

}  // namespace weft
