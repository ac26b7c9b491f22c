#pragma once
// Compares the speed of two models on a machine that may be shared.

#include "weft/graph/compile.h"
#include "weft/runtime/timing.h"

namespace weft::tuner {

/// Lets the threads of one workspace stop spinning before those of another start.
void rest(const Target& target);

struct Race {
  double seconds = 0;  ///< The challenger's.
  double ratio = 0;    ///< The holder's time over the challenger's.
  bool is_clear_win = false;
};

/// Runs the two in turns, since a shared machine changes speed within seconds. With `cold_weights`, constants
/// come from memory each time, as they do in a network that outgrows the caches.
Race race(const CompiledModel& holder, const CompiledModel& challenger, const std::vector<Buffer>& inputs,
          bool cold_weights);

}  // namespace weft::tuner
