#pragma once
// Runs a property test for a range of seeds, which WEFT_FIRST_SEED and WEFT_SEEDS can change.

#include "support/checks.h"

namespace weft::test {

template <class Test>
void for_each_seed(unsigned usual, const Test& test) {
  const unsigned first = setting("WEFT_FIRST_SEED", 0);
  for (unsigned seed = first; seed < first + setting("WEFT_SEEDS", usual); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    test(seed);
  }
}

}  // namespace weft::test
