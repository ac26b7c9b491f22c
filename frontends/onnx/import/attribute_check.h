#pragma once
// Makes sure that no attribute of a node is silently ignored.

#include <set>

#include "weft/graph/onnx_definition.h"

namespace weft {

/// What became of a node's attributes while it was converted.
struct AttributeUse {
  std::set<std::string> asked;  ///< The names that were looked up among the plain ones.
  bool saw_the_rest = false;    ///< Whether the tensors and subgraphs may have been read.
};

/// Refuses an attribute that would be ignored: one that has the wrong type, or that the conversion did not
/// ask about and ONNX does not define for the operator.
void check_attributes(const OnnxNode& node, int64_t opset, const AttributeUse& use);

}  // namespace weft
