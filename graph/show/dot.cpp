// Writes a graph for Graphviz.

#include <map>

#include "show/quoting.h"
#include "weft/graph/show.h"
#include "weft/runtime/fail.h"

namespace weft {

std::string to_dot(const Graph& graph) {
  std::string text =
      "digraph model {\n"
      "  node [shape=box, style=rounded, fontname=\"sans-serif\"];\n"
      "  edge [fontname=\"sans-serif\", fontsize=10];\n";
  std::map<NodePtr, size_t> numbers;
  const auto add_edge = [&](const Value& value, const std::string& to) {
    if (!numbers.contains(value.node())) return;
    text += fmt::format("  n{} -> {} [label=\" {}\"];\n", numbers.at(value.node()), to,
                        dot_escaped(type_text(value)));
  };
  for (const NodePtr& node : graph.nodes()) {
    if (node->known_at_load || node->kind == NodeKind::size) continue;
    const std::string id = fmt::format("n{}", numbers.emplace(node, numbers.size()).first->second);
    if (node->kind == NodeKind::input) {
      text += fmt::format("  {} [shape=ellipse, label=\"{}\"];\n", id, dot_escaped(node->name));
    } else {
      text += fmt::format("  {} [label=\"{}\\n{}\"];\n", id,
                          dot_escaped(node->op ? node->op->name() : "trim"), dot_escaped(node->name));
    }
    for (const Value& input : node->inputs) add_edge(input, id);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    text += fmt::format("  out{} [shape=ellipse, label=\"{}\"];\n", i, dot_escaped(graph.outputs()[i].name));
    add_edge(graph.outputs()[i].value, fmt::format("out{}", i));
  }
  return text + "}\n";
}

}  // namespace weft
