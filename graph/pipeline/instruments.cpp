// Times passes, and prints the graph or what changed after each.

#include <ostream>
#include <set>

#include "show/quoting.h"
#include "weft/graph/pipeline.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

std::string label(const Node& node) {
  if (node.op) return node.op->name();
  if (node.data) return "constant";
  return node.inputs.empty() ? "input" : "trim";
}

// Without the numbers of values, which all shift when one node goes.
std::string summary(const NodePtr& node) {
  std::string text = label(*node);
  for (const Value& input : node->inputs) text += " " + type_text(input);
  text += " ->";
  for (const Value& result : results_of(node)) text += " " + type_text(result);
  return text + "  # " + one_line(node->name);
}

void print_missing(std::ostream& out, char mark, const Graph& graph, const Graph& other) {
  std::multiset<std::string> others;
  for (const NodePtr& node : other.nodes()) others.insert(summary(node));
  for (const NodePtr& node : graph.nodes()) {
    const std::string line = summary(node);
    if (others.extract(line).empty()) out << mark << ' ' << line << '\n';
  }
}

}  // namespace

Instrument time_passes(std::ostream& out) {
  return {.after = [&out](const Pass& pass, const Graph& before, const Graph& after, double seconds) {
    out << fmt::format("{:<20} {:8.2f} ms  {} -> {} nodes\n", pass.name, seconds * 1e3, before.nodes().size(),
                       after.nodes().size());
  }};
}

Instrument print_after_passes(std::ostream& out) {
  return {.after = [&out](const Pass& pass, const Graph&, const Graph& after, double) {
    out << "# after " << pass.name << '\n' << to_string(after);
  }};
}

Instrument diff_passes(std::ostream& out) {
  return {.after = [&out](const Pass& pass, const Graph& before, const Graph& after, double) {
    out << "# " << pass.name << '\n';
    print_missing(out, '-', before, after);
    print_missing(out, '+', after, before);
  }};
}

}  // namespace weft
