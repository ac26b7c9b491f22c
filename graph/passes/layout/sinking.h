#pragma once
// Moving a transpose or reshape from a node's inputs to its results. Each function gives the new results, or
// nothing where that cannot be done or would not pay.

#include "weft/graph/graph.h"

namespace weft {

/// Through any declarative operator that keeps its axes apart: elementwise, pad, pool, reduce, concat, ...
std::optional<Values> sink_transpose(const Node& node);

/// Through a reshape. If that joins axes which the transpose brings together, a smaller transpose stays.
std::optional<Values> sink_transpose_through_reshape(const Node& reshape);

/// Through an elementwise operator, which can then fuse with what made its input.
std::optional<Values> sink_reshape(const Node& node);

}  // namespace weft
