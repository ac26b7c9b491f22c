#pragma once
// Makes the fused nodes that only passes create.

#include "weft/graph/graph.h"

namespace weft {

/// A call of `whole` that remembers its parts, so that the anchor's recipe can still plan it.
Value call_fused(const Operator& whole, Fusion fusion, const std::vector<Value>& inputs, std::string name);

/// An input that a workspace keeps, whose `axis` has been moved to the front of `type`.
Value state_input(const std::string& name, const SymbolicType& type, size_t axis);

}  // namespace weft
