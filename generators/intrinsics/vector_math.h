#pragma once
// Transcendental functions that vectorize.

#include "weft/dsl/ir.h"

namespace weft {

/// For an f32 node that is exp, log, tanh, erf, sigmoid, sin, cos or pow: the same function as branch-free
/// arithmetic on the node's arguments, which suits vectors. Undefined for any other node.
///
/// The result shares subtrees, and needs its float arithmetic kept in the order given. It holds the bounds in
/// docs/language.md whether or not `a * b + c` is fused.
Expr expand_math(const Expr& call);

}  // namespace weft
