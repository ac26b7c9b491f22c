#pragma once
// The search space for an operator that has no recipe.

#include "weft/schedules/recipe.h"

namespace weft {

/// The recipe whose knobs are searched for an operator that has none of its own. It derives them from the
/// loops: tiles, vectors, unrolling, packing, the place of each stage, and threads.
Recipe derived_recipe(const Operator& op, const Target& target);

}  // namespace weft
