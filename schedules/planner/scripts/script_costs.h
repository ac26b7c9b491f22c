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

/// A tensor whose elements for neighbouring lanes are far apart, and that is worth a copy in which they are
/// not.
struct StridedOperand {
  enum class Copy : uint8_t {
    whole,    ///< Ahead of the script.
    by_lane,  ///< Each iteration copies its part, which inner loops use again and again.
    by_line,  ///< A cache line for each lane at a time, as the loop of `along` walks through them.
  };

  Tensor tensor;
  Copy copy = Copy::whole;
  size_t axis = 0;  ///< Along which the lanes lie.
  Expr along = {};
};

struct VectorEstimate {
  int lanes = 1;
  double cycles = 0;         ///< For one vector of iterations.
  double own_cycles = 0;     ///< Of those, outside any inner loop.
  double scratch_bytes = 0;  ///< For one lane.
  bool has_inner_loops = false;
  bool has_masks = false;    ///< Whether data makes lanes go separate ways.
  bool has_gathers = false;  ///< Whether much of the time goes into single lanes or transposing.
  bool walks_columns =
      false;  ///< Whether an inner loop goes down the rows of a tensor that is not in the cache.
  bool has_colliding_rows =
      false;  ///< Whether the lanes' cache lines all compete for one set of the L1 cache.
  std::vector<StridedOperand> copies;
};

VectorEstimate estimate_vectorized(const Stmt& loop, const scripts::Path& path, const Stmt& script,
                                   const Target& target);

}  // namespace weft::planner
