#pragma once
// A whole network, for reading. `to_string(graph)` gives the graph itself.

#include "weft/generators/show.h"
#include "weft/graph/program.h"

namespace weft {

/// For Graphviz. Constants are left out.
std::string to_dot(const Graph& graph);

/// Every kernel at that level, each under the names of the nodes that it computes.
std::string show(const Program& program, KernelView view);

/// Only the kernel with that name or number, such as "k3", or those that compute the node with that name.
std::string show(const Program& program, KernelView view, const std::string& kernel);

/// One page that needs nothing else: a picture of the calls, and each kernel's definition, schedule, loops
/// and assembly side by side.
std::string to_html(const Program& program, const std::string& title);

}  // namespace weft
