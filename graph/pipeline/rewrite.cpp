// Rebuilds a graph node by node, and checks each replacement that a rule gives.

#include "weft/graph/rewrite.h"

#include <algorithm>

#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// A replacement may spell an extent that is not constant in another way.
bool can_replace(const Value& old, const Value& fresh) {
  return old.dtype() == fresh.dtype() &&
         std::ranges::equal(old.extents(), fresh.extents(),
                            [](const Dim& a, const Dim& b) { return a.as_integer() == b.as_integer(); });
}

void check_replacement(const NodePtr& node, const Values& fresh) {
  if (fresh.size() != node->results.size()) {
    fail("node '{}' has {} results, but is replaced by {}", node->name, node->results.size(), fresh.size());
  }
  for (size_t i = 0; i < fresh.size(); ++i) {
    if (!can_replace(Value(node, i), fresh[i])) {
      fail("node '{}' gives {}, but is replaced by {}", node->name, type_text(Value(node, i)),
           type_text(fresh[i]));
    }
  }
}

}  // namespace

Graph rewrite(const Graph& graph, const NodeRule& rule) {
  std::map<Value, Value> renewed;
  std::map<Value, size_t> uses;
  const IsShared is_shared = [&](const Value& value) {
    const auto found = uses.find(value);
    return found != uses.end() && found->second > 1;
  };
  for (const NodePtr& old : graph.nodes()) {
    std::vector<Value> inputs;
    for (const Value& input : old->inputs) inputs.push_back(renewed.at(input));
    const NodePtr node = with_inputs(old, inputs);
    const Values results = rule(node, is_shared).value_or(results_of(node));
    check_replacement(node, results);
    for (size_t i = 0; i < results.size(); ++i) {
      // If a node is replaced by one of its own inputs, that input loses the node as a reader.
      size_t& count = uses[results[i]];
      if (count > 0 && contains(inputs, results[i])) --count;
      count += graph.uses(Value(old, i));
      renewed.emplace(Value(old, i), results[i]);
    }
  }
  std::vector<Output> outputs = graph.outputs();
  for (Output& output : outputs) output.value = renewed.at(output.value);
  return Graph(graph.inputs(), std::move(outputs), SourceLocation()).with_requirements(graph.requirements());
}

Graph rewrite(const Graph& graph, const std::vector<Rewrite>& rewrites) {
  return rewrite(graph, [&](const NodePtr& node, const IsShared& is_shared) -> std::optional<Values> {
    if (node->results.size() != 1) return std::nullopt;
    for (const Rewrite& each : rewrites) {
      const std::optional<Match> match = each.pattern.match(Value(node), is_shared);
      if (const std::optional<Value> value = match ? each.replace(*match) : std::nullopt) return *value;
    }
    return std::nullopt;
  });
}

}  // namespace weft
