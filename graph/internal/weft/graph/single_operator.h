#pragma once
// Lets one operator go wherever a model can.

#include <map>

#include "weft/graph/graph.h"

namespace weft {

/// A graph that only calls `op`, with the names of its tensors. The `constants` stand for those inputs.
Graph graph_of(const Operator& op, const std::map<size_t, Buffer>& constants = {});

}  // namespace weft
