#pragma once
// Draws operators of every structure that the planner knows.

#include "schedules/sample_operators.h"

namespace weft::test {

/// A chain of contractions, stencils, gathers, reductions and maps. Floats stay positive, so that no sum
/// cancels.
Sample random_operator(std::mt19937& random);

}  // namespace weft::test
