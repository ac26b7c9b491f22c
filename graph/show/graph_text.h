#pragma once
// What text and pictures call a node.

#include "weft/graph/graph.h"

namespace weft {

/// Its operator's name, or else its kind.
std::string title_of(const Node& node);

}  // namespace weft
