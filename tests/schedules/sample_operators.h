#pragma once
// Random operators with inputs, for testing schedules.

#include <random>

#include "weft/dsl/operator.h"

namespace weft::test {

struct Sample {
  Operator op;
  std::vector<Buffer> inputs;
};

/// One of several kinds of operator, with awkward extents that are constant or named, and inputs for it.
Sample random_sample(std::mt19937& random);

}  // namespace weft::test
