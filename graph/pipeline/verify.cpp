// Checks that a pass kept the graph's signature, and made only consistent nodes.

#include <algorithm>
#include <set>

#include "passes/passes.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

// Extents that are not constant may be spelled in more than one way.
std::string signature(const std::string& name, const Value& value) {
  const std::string text = listed(value.extents(), [](const Dim& extent) {
    return extent.as_integer() ? std::to_string(*extent.as_integer()) : "?";
  });
  return fmt::format("{}: {}[{}]", name, to_string(value.dtype()), text);
}

std::vector<std::string> inputs_of(const Graph& graph) {
  std::vector<std::string> all;
  for (const Value& input : graph.inputs()) all.push_back(signature(input.node()->name, input));
  return all;
}

std::vector<std::string> outputs_of(const Graph& graph) {
  std::vector<std::string> all;
  for (const Output& output : graph.outputs()) all.push_back(signature(output.name, output.value));
  return all;
}

void require_same(const char* what, const std::vector<std::string>& before,
                  const std::vector<std::string>& after) {
  if (before != after) fail("its {} were {}, and are now {}", what, quoted_list(before), quoted_list(after));
}

Values rebuilt(const Node& node) {
  if (node.op) return call(*node.op, node.inputs, node.name, SourceLocation());
  if (node.data) return Value::constant(*node.data);
  return trim(node.inputs.at(0), node.inputs.at(1), node.name);
}

// A pass may fill in a `Node` by hand, so each new one is built again and compared.
void check_node(const NodePtr& node) {
  if ((node->kind == NodeKind::call) != node->op.has_value() ||
      (node->kind == NodeKind::constant) != node->data.has_value()) {
    fail("node '{}' does not hold what its kind needs", node->name);
  }
  if (!node->op && !node->data && node->kind != NodeKind::trim) return;
  const Values expected = rebuilt(*node);
  const auto is_alike = [](const Value& a, const Value& b) {
    return a.dtype() == b.dtype() && same_extents(a.greatest_extents(), b.greatest_extents());
  };
  if (!std::ranges::equal(results_of(node), expected, is_alike) ||
      node->known_at_load != expected[0].node()->known_at_load) {
    fail("the results of node '{}' are not those that its inputs give", node->name);
  }
}

}  // namespace

void verify(const Graph& before, const Graph& after) {
  require_same("inputs", inputs_of(before), inputs_of(after));
  require_same("outputs", outputs_of(before), outputs_of(after));
  const std::set<NodePtr> old(before.nodes().begin(), before.nodes().end());
  for (const NodePtr& node : after.nodes()) {
    if (!old.contains(node)) check_node(node);
  }
}

}  // namespace weft
