#pragma once
// Reference results for a graph, to check compiled ones against.

#include "weft/graph/options.h"
#include "weft/runtime/difference.h"

namespace weft {

/// Runs a graph as it stands, each node in the reference interpreter.
std::vector<Buffer> interpret(const Graph& graph, const std::vector<Buffer>& inputs);

/// Optimizes and compiles the graph, and gives each node's compiled inputs to the interpreter. Describes the
/// first node whose compiled result differs, if one does.
std::optional<std::string> first_differing_node(const Graph& graph, const std::vector<Buffer>& inputs,
                                                const CompileOptions& options = {},
                                                const Tolerance& tolerance = {.relative = 1e-4,
                                                                              .of_largest = 1e-4});

}  // namespace weft
