#pragma once
// Joins several calls into one, for fusion.

#include "weft/graph/graph.h"

namespace weft {

/// Several calls as one.
struct Composite {
  Operator op;
  std::vector<Value> inputs;  ///< What the calls read from outside.
};

/// Whether one operator can state all the extents of `calls` in terms of what they read from outside. Those
/// of `first_inputs` must stay as they are.
bool share_sizes(const std::vector<NodePtr>& calls, const std::vector<Value>& first_inputs = {});

/// Composes `calls`, which are in order and share sizes, into an operator with the outputs of the last. Its
/// inputs begin with `first_inputs`. Constants of one element become part of the definition. No name comes
/// from the graph, so equal groups of calls give equal operators.
Composite compose(const std::vector<NodePtr>& calls, const std::vector<Value>& first_inputs = {});

/// `anchor` and then `epilogue`, with the inputs that `Fusion` describes.
Operator compose(const Fusion& fusion);

}  // namespace weft
