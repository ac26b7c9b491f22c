// Checks a graph's inputs and outputs, orders its nodes and counts the uses of each value.

#include "weft/graph/graph.h"

#include <map>
#include <set>

#include "weft/graph/analysis.h"
#include "weft/runtime/fail.h"

namespace weft {

struct Graph::Contents {
  std::vector<Value> inputs;
  std::vector<Output> outputs;
  std::vector<NodePtr> nodes;
  std::map<Value, size_t> uses;
};

Graph::Graph(std::vector<Value> inputs, std::vector<Output> outputs, SourceLocation where) {
  Contents contents{std::move(inputs), std::move(outputs)};
  std::vector<std::string> names;
  std::set<NodePtr> declared;
  std::set<std::string> taken;
  for (const Value& input : contents.inputs) {
    if (!input.defined() || input.node()->kind != NodeKind::input) {
      fail_at(where, "input {} of the graph was not made by Value::input", names.size());
    }
    names.push_back(input.node()->name);
    if (!taken.insert(names.back()).second) fail_at(where, "two inputs are named '{}'", names.back());
    declared.insert(input.node());
    contents.nodes.push_back(input.node());
  }

  std::vector<Value> roots;
  for (const Output& output : contents.outputs) {
    if (!output.value.defined()) fail_at(where, "the output '{}' was never given a value", output.name);
    roots.push_back(output.value);
    ++contents.uses[output.value];
  }
  std::set<std::string> dimensions;
  for (const NodePtr& node : ancestors(roots, [&](const NodePtr& each) { return declared.contains(each); })) {
    if (node->kind == NodeKind::input) {
      fail_at(where, "the outputs depend on '{}', which is not among the graph's inputs: {}", node->name,
              quoted_list(names));
    }
    if (node->kind == NodeKind::trim && !dimensions.insert(node->name).second) {
      fail_at(where, "two dynamic dimensions are named '{}'", node->name);
    }
    for (const Value& input : node->inputs) ++contents.uses[input];
    contents.nodes.push_back(node);
  }
  contents_ = std::make_shared<const Contents>(std::move(contents));
}

const std::vector<Value>& Graph::inputs() const { return contents_->inputs; }
const std::vector<Output>& Graph::outputs() const { return contents_->outputs; }
const std::vector<NodePtr>& Graph::nodes() const { return contents_->nodes; }

size_t Graph::uses(const Value& value) const {
  const auto found = contents_->uses.find(value);
  return found == contents_->uses.end() ? 0 : found->second;
}

}  // namespace weft
