// Replaces each small call on constants by its result.

#include "passes/passes.h"
#include "weft/graph/analysis.h"
#include "weft/graph/rewrite.h"

namespace weft {

// What is too large for the interpreter stays, and lowering has a kernel compute it once, at load.
Graph fold_constants(const Graph& graph, const PassContext& /*context*/) {
  return rewrite(graph, [](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    if (!node->op) return std::nullopt;
    std::vector<Buffer> inputs;
    for (const Value& input : node->inputs) {
      if (!input.node()->data) return std::nullopt;
      inputs.push_back(*input.node()->data);
    }
    const std::optional<std::vector<Buffer>> results = interpret_if_small(*node, inputs);
    if (!results) return std::nullopt;
    Values constants;
    for (const Buffer& result : *results) constants.push_back(Value::constant(result, node->name));
    return constants;
  });
}

}  // namespace weft
