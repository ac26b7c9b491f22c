#pragma once
// The product with block-quantized weights, with scales and zero points taken out of its inner sums.

#include "weft/operators/quantized.h"
#include "weft/schedules/recipe.h"

namespace weft::recipes {

/// `block_dense` with its weights in panels of that many columns, and with no schedule. Its stages:
///  - "staging", a script over "row", which prepares the activations;
///  - "code", over "c" and "k": the codes as floats, unless the activations are rounded;
///  - "dot", over "row", "c", "run" and "digit", which sums over "j", the elements of a run of at most 32;
///  - "sum", over "row" and "c", which sums over "run";
///  - "y".
/// With `takes_bytes`, a code of 8 bits is one digit, and otherwise two of 4 bits.
Plan block_variant(const Operator& op, int panel, bool takes_bytes);

}  // namespace weft::recipes
