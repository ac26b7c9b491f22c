// Prints a graph with a line for each node.

#include <array>
#include <map>

#include "show/graph_text.h"
#include "show/quoting.h"
#include "weft/dsl/printer.h"
#include "weft/graph/analysis.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

constexpr size_t most_elements_shown = 8;

std::string constant_text(const Buffer& data) {
  if (data.size() > most_elements_shown) return "constant";
  std::vector<Expr> elements;
  for (size_t i = 0; i < data.size(); ++i) elements.push_back(element_of(data, i));
  return "constant {" + listed(elements, [](const Expr& element) { return to_string(element); }) + "}";
}

// A body stands indented under its node, with numbers that go on from those around it.
std::string lines_of(const Graph& graph, const std::string& indent, std::map<Value, size_t>& numbers) {
  const auto name = [&](const Value& value) { return fmt::format("%{}", numbers.at(value)); };
  std::string text;
  for (const NodePtr& node : graph.nodes()) {
    text += indent;
    text += listed(results_of(node), [&](const Value& result) {
      numbers.emplace(result, numbers.size());
      return name(result) + ": " + type_text(result);
    });
    if (node->kind == NodeKind::input) {
      text += " = input";
    } else if (node->inputs.empty() && !node->op && !node->data) {
      text += " = " + title_of(*node);
    } else if (node->data) {
      text += " = " + constant_text(*node->data);
    } else {
      text += fmt::format(" = {}({})", title_of(*node), listed(node->inputs, name));
    }
    if (node->op) {
      const std::string attributes =
          to_string((node->fusion ? node->fusion->anchor : *node->op).attributes());
      if (!attributes.empty()) text += " " + attributes;
    }
    text += node->name.empty() ? "\n" : "  # " + one_line(node->name) + "\n";
    for (size_t i = 0; i < node->bodies.size(); ++i) {
      const char* const arm = i == 0 ? "then" : "otherwise";
      text += fmt::format("{}  {}:\n", indent, node->kind == NodeKind::loop ? "body" : arm);
      text += lines_of(node->bodies[i], indent + "    ", numbers);
    }
  }
  for (const Output& output : graph.outputs()) {
    text += fmt::format("{}return {}  # {}\n", indent, name(output.value), one_line(output.name));
  }
  return text;
}

}  // namespace

std::string title_of(const Node& node) {
  constexpr std::array kinds = {"input",     "constant", "call",   "trim", "size",
                                "read_size", "counter",  "branch", "loop"};
  return node.op ? node.op->name() : kinds.at(static_cast<size_t>(node.kind));
}

std::string to_string(const Graph& graph) {
  std::map<Value, size_t> numbers;
  return lines_of(graph, "", numbers);
}

}  // namespace weft
