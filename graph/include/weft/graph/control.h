#pragma once
// Branches and loops. Their functions add nodes as any code does, and may use the values around them.

#include <functional>

#include "weft/graph/graph.h"

namespace weft {

/// The results of `then` if the one bool in `condition` holds, and otherwise those of `otherwise`. A run
/// computes only the nodes that the function taken has made. Both give the same types and ranks. An extent in
/// which they differ becomes a dynamic dimension, whose name starts with `name`.
Values branch(const Value& condition, const std::function<Values()>& then,
              const std::function<Values()>& otherwise, const std::string& name = "branch",
              SourceLocation where = SourceLocation::current());

/// A loop runs while both allow it. One that is undefined always does.
struct LoopBounds {
  Value trips = {};      ///< One i64: the most iterations.
  Value condition = {};  ///< One bool: whether there is a first.
};

/// What one iteration of a loop gives.
struct Iteration {
  Values carried;       ///< For the next, in the same types and ranks. Their extents may change.
  Values scanned = {};  ///< Stacked along a new first axis, so their extents must stay the same.
  Value goes_on = {};   ///< One bool: whether there is a next. If undefined, there is.
};

/// `number` is an i64 of rank 0 that counts from 0.
using LoopBody = std::function<Iteration(const Value& number, const Values& carried)>;

/// The last carried values, and then the stacks. `body` is called again whenever it shows that one more
/// extent changes. The new dynamic dimensions have names that start with `name`.
Values loop(const LoopBounds& bounds, const Values& initial, const LoopBody& body,
            const std::string& name = "loop", SourceLocation where = SourceLocation::current());

}  // namespace weft
