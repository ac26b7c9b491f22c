// Gives operators with named sizes the constant extents of their inputs.

#include "passes/passes.h"
#include "weft/dsl/compose.h"
#include "weft/graph/rewrite.h"

namespace weft {

Graph infer_shapes(const Graph& graph, const PassContext& /*context*/) {
  return rewrite(graph, [](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    ir::Substitution known;
    for (size_t i = 0; i < node->sizes.size(); ++i) {
      if (node->sizes[i].as_integer()) known.emplace(Dim(node->op->sizes()[i]), node->sizes[i]);
    }
    if (known.empty()) return std::nullopt;
    return call(with_sizes(*node->op, known), node->inputs, node->name);
  });
}

}  // namespace weft
