// Eliminates common subexpressions: equal nodes on equal inputs become one.

#include "passes/passes.h"
#include "weft/dsl/printer.h"
#include "weft/graph/rewrite.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// Larger constants are weights, which are equal only when they are shared.
constexpr size_t most_bytes_compared = 256;

std::string description(const Node& node) {
  if (node.op) return to_string(*node.op) + (node.fusion ? to_string(node.fusion->anchor) : "");
  if (node.kind == NodeKind::size) return "size " + node.name;
  if (node.kind == NodeKind::counter) return "counter";
  // Requirements and bodies know a dynamic dimension by its name, so no other can stand in for it.
  if (!node.data) return fmt::format("node {}", node.serial);
  const Buffer& data = *node.data;
  if (data.bytes() > most_bytes_compared) return fmt::format("{} at {}", to_string(data.type()), data.data());
  const auto* bytes = static_cast<const char*>(data.data());
  return to_string(data.type()) + "=" + std::string(bytes, bytes + data.bytes());
}

}  // namespace

Graph merge_common(const Graph& graph, const PassContext& /*context*/) {
  std::map<std::pair<std::vector<Value>, std::string>, NodePtr> first;
  return rewrite(graph, [&](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    return results_of(first.try_emplace({node->inputs, description(*node)}, node).first->second);
  });
}

}  // namespace weft
