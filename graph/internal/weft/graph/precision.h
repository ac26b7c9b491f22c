#pragma once
// Reports how much of a quantized network runs in integers.

#include "weft/graph/graph.h"

namespace weft {

/// For a quantized network, comment lines that say which products were left in floats. For any other,
/// nothing.
std::string precision_note(const Graph& graph);

}  // namespace weft
