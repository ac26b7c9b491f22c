// Sorts nodes that an exporter has written out of order.

#include "import/node_order.h"

namespace weft {
namespace {

void add_names_read(const OnnxNode& node, std::set<std::string>& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  for (const auto& subgraph : node.attributes.graphs) add_names_read(*subgraph.second, names);
}

}  // namespace

void add_names_read(const OnnxGraph& graph, std::set<std::string>& names) {
  for (const OnnxType& output : graph.outputs) names.insert(output.name);
  for (const OnnxNode& node : graph.nodes) add_names_read(node, names);
}

std::vector<const OnnxNode*> nodes_in_order(const OnnxGraph& graph) {
  std::map<std::string, const OnnxNode*> makers;
  for (const OnnxNode& node : graph.nodes) {
    for (const std::string& name : node.outputs) makers.emplace(name, &node);
  }
  // Some models give an input's name to a later value too.
  makers.erase("");
  for (const OnnxType& input : graph.inputs) makers.erase(input.name);
  for (const auto& each : graph.initializers) makers.erase(each.first);

  std::vector<const OnnxNode*> ordered;
  std::set<const OnnxNode*> seen;
  std::vector<std::pair<const OnnxNode*, std::set<std::string>>> path;  // With the names left to visit.
  const auto enter = [&](const OnnxNode* node) {
    if (seen.insert(node).second)
      add_names_read(*node, path.emplace_back(node, std::set<std::string>()).second);
  };
  for (const OnnxNode& node : graph.nodes) {
    for (enter(&node); !path.empty();) {
      auto& [last, names] = path.back();
      if (names.empty()) {
        ordered.push_back(last);
        path.pop_back();
      } else if (const auto maker = makers.find(names.extract(names.begin()).value());
                 maker != makers.end()) {
        enter(maker->second);
      }
    }
  }
  return ordered;
}

}  // namespace weft
