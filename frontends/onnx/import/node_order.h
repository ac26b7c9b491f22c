#pragma once
// The names that a graph reads, and an order in which its nodes can be converted.

#include "weft/graph/onnx_definition.h"

namespace weft {

/// Also those that its subgraphs read.
void add_names_read(const OnnxGraph& graph, std::set<std::string>& names);

/// The written order, but with each node after those that it reads, as far as cycles allow.
std::vector<const OnnxNode*> nodes_in_order(const OnnxGraph& graph);

}  // namespace weft
