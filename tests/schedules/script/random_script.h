#pragma once
// Random scripts with inputs and a legal schedule, for comparing kernels with the interpreter.

#include "schedules/script/dice.h"
#include "weft/dsl/operator.h"
#include "weft/schedules/schedule.h"

namespace weft::test {

/// An operator with one script, "s", whose results involve no rounding that a kernel may do differently.
struct RandomScript {
  Operator op;
  std::vector<Buffer> inputs;
  /// Random directives, less those that were refused.
  Schedule schedule;
  int refused = 0;
};

RandomScript random_script(unsigned seed);

/// Draws its `schedule`.
void add_random_directives(RandomScript& script, Dice& dice);

}  // namespace weft::test
