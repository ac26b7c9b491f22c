// Writes a graph for Graphviz.

#include <map>

#include "show/graph_text.h"
#include "show/quoting.h"
#include "weft/graph/show.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

class DotWriter {
 public:
  void add_nodes(const Graph& graph) {
    for (const NodePtr& node : graph.nodes()) {
      if (node->known_at_load || node->kind == NodeKind::size) continue;
      const std::string id = fmt::format("n{}", numbers_.emplace(node, numbers_.size()).first->second);
      if (node->kind == NodeKind::input) {
        text += fmt::format("  {} [shape=ellipse, label=\"{}\"];\n", id, dot_escaped(node->name));
      } else {
        text += fmt::format("  {} [label=\"{}\\n{}\"];\n", id, dot_escaped(title_of(*node)),
                            dot_escaped(node->name));
      }
      for (const Value& input : node->inputs) add_edge(input, id);
      for (size_t i = 0; i < node->bodies.size(); ++i) {
        const char* const arm = i == 0 ? "then" : "otherwise";
        text += fmt::format("  subgraph cluster_{}_{} {{\n  label=\"{}\";\n", id, i,
                            node->kind == NodeKind::loop ? "body" : arm);
        add_nodes(node->bodies[i]);
        text += "  }\n";
        for (const Output& output : node->bodies[i].outputs()) add_edge(output.value, id);
      }
    }
  }

  void add_edge(const Value& value, const std::string& to) {
    if (!numbers_.contains(value.node())) return;
    text += fmt::format("  n{} -> {} [label=\" {}\"];\n", numbers_.at(value.node()), to,
                        dot_escaped(type_text(value)));
  }

  std::string text =
      "digraph model {\n"
      "  node [shape=box, style=rounded, fontname=\"sans-serif\"];\n"
      "  edge [fontname=\"sans-serif\", fontsize=10];\n";

 private:
  std::map<NodePtr, size_t> numbers_;
};

}  // namespace

std::string to_dot(const Graph& graph) {
  DotWriter writer;
  writer.add_nodes(graph);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    writer.text +=
        fmt::format("  out{} [shape=ellipse, label=\"{}\"];\n", i, dot_escaped(graph.outputs()[i].name));
    writer.add_edge(graph.outputs()[i].value, fmt::format("out{}", i));
  }
  return writer.text + "}\n";
}

}  // namespace weft
