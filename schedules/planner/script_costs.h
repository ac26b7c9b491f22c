#pragma once
// About how many cycles an iteration of a script's loop takes, by itself and in a vector.

#include "dependences/accesses.h"
#include "weft/schedules/target.h"

namespace weft::planner {

/// A loop of at most this many iterations is unrolled, so what it indexes can stay in registers.
bool is_short_loop(const Stmt& statement);

using InnerCycles = std::function<double(const Stmt& loop, const scripts::Path& path)>;
/// One iteration of `loop`, which stands at the end of `path`. `inner` is asked about the loops inside.
double scalar_cycles(const Stmt& loop, const scripts::Path& path, const InnerCycles& inner);

/// A tensor whose elements for neighbouring lanes are far apart, and are read often enough to be copied.
struct StridedOperand {
  Tensor tensor;
  size_t axis = 0;           ///< Along which the lanes lie.
  bool is_per_lane = false;  ///< Whether each iteration copies its own part. Otherwise all is copied ahead.
};

struct VectorEstimate {
  int lanes = 1;
  double cycles = 0;         ///< For one vector of iterations.
  double own_cycles = 0;     ///< Of those, outside any inner loop.
  double scratch_bytes = 0;  ///< For one lane.
  bool has_inner_loops = false;
  bool has_masks = false;    ///< Whether data makes lanes go separate ways.
  bool has_gathers = false;  ///< Whether much of the time goes into single lanes.
  bool walks_columns =
      false;  ///< Whether an inner loop goes down the rows of a tensor that is not in the cache.
  std::vector<StridedOperand> copies;
};

VectorEstimate estimate_vectorized(const Stmt& loop, const scripts::Path& path, const Stmt& script,
                                   const Target& target);

}  // namespace weft::planner
