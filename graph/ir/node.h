#pragma once
// Makes the nodes that only the graph layer itself creates.

#include "weft/graph/graph.h"

namespace weft {

NodePtr finish(Node node);
/// Drops the bounds of dynamic dimensions if no tensor could be that large.
Node::Result result_with(DType dtype, std::vector<Dim> extents, std::vector<Dim> greatest);
/// An input of a body.
Value parameter(std::string name, const Node::Result& type);
/// A new dynamic dimension.
Dim data_size(const std::string& name, const SizeTraits& traits = {});

/// Kind "append": as `concat` along the first axis. It is a script, so that no pass takes it apart before
/// lowering does away with it.
Operator append_rows(const SymbolicType& past, const Dim& count);

/// A call of `whole` that remembers its parts, so that the anchor's recipe can still plan it.
Value call_fused(const Operator& whole, Fusion fusion, const std::vector<Value>& inputs, std::string name);

/// An input that a workspace keeps, whose `axis` has been moved to the front of `type`.
Value state_input(const std::string& name, const SymbolicType& type, size_t axis);

}  // namespace weft
