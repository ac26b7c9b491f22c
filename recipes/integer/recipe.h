#pragma once
// The recipes for the integer products.

#include "weft/schedules/recipe.h"

namespace weft::recipes {

std::optional<Plan> integer_dense(const Operator& op, const Target& target, Knobs& knobs);
std::optional<Plan> integer_conv2d(const Operator& op, const Target& target, Knobs& knobs);

}  // namespace weft::recipes
