#pragma once
// The parts of a stage's expression that can be stored apart without changing its value.

#include "analysis/loop_space.h"

namespace weft {

/// What each iteration of the stage evaluates: its value, or the terms of its reduction.
std::vector<Expr> terms_of(const ScheduledStage& stage);

/// The different loads in `exprs`.
std::vector<Expr> loads_in(const std::vector<Expr>& exprs);

/// What `pack` copies for `load`: the largest part of `terms` around it that depends on no further loops.
/// Undefined if its index has to be checked.
Expr operand_around(const Expr& load, const std::vector<Expr>& terms, LoopSpace& space);

/// Of the loads from `tensor`, the one that `pack` takes: first those that differ between the lanes of
/// `vector_loops`, and of these the one that the fewest loops move.
Expr load_to_pack(const std::string& tensor, const std::vector<Expr>& terms, LoopSpace& space,
                  const LoopSet& vector_loops);

/// A part of a stage's expression that several iterations repeat, as a stage of its own would hold it.
struct RepeatedPart {
  Expr part;
  std::vector<Axis> axes;
  Expr value;                 ///< In terms of `axes`.
  std::vector<Expr> indices;  ///< Where the stage reads it.
  bool has_overlap = false;   ///< Whether it is indexed by a sum of axes, as in a sliding window.
  double cost = 0;            ///< Of one evaluation.
  double repeats = 0;         ///< How often the stage evaluates each element.
};

/// The largest parts that iterations of `axis` repeat, those that save most first.
std::vector<RepeatedPart> repeated_parts(const ScheduledStage& stage, const Axis& axis);

/// `expr` with each load that `facts` cannot keep in range giving 0 outside it.
Expr with_loads_in_range(const Expr& expr, const Facts& facts);

/// Roughly how many simple vector instructions `node` takes by itself, and all of `exprs` together.
double cost_of(const Expr& node);
double total_cost(const std::vector<Expr>& exprs);

/// The cost from which an expression is worth storing for any reuse: that of a math function.
inline constexpr double costly = 16;

}  // namespace weft
