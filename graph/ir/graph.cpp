// Checks a graph's inputs and outputs, orders its nodes and counts the uses of each value.

#include "weft/graph/graph.h"

#include <algorithm>
#include <map>
#include <set>

#include "weft/dsl/printer.h"
#include "weft/graph/analysis.h"
#include "weft/graph/bodies.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// The names of the sizes that `inputs` bind.
std::set<std::string> input_sizes(const std::vector<Value>& inputs, const SourceLocation& where) {
  std::vector<Dim> extents;
  for (const Value& input : inputs) std::ranges::copy(input.extents(), std::back_inserter(extents));
  std::map<std::string, SizeTraits> bound;
  for (const Dim& size : sizes_bound_by(extents)) bound.emplace(size->name, size->traits);
  std::set<std::string> names;
  for (const Dim& extent : extents) {
    for (const Dim& size : sizes_in({extent})) {
      if (!bound.contains(size->name))
        fail_at(where, "no input's extent gives the size '{}' of {}", size->name, to_string(extent));
      if (bound.at(size->name) != size->traits)
        fail_at(where, "two inputs give the size '{}' other traits; use one Dim throughout", size->name);
      names.insert(size->name);
    }
  }
  return names;
}

// Only one body of a branch runs, so the two may use the same names.
std::vector<std::string> sizes_made_by(const Node& node) {
  std::set<std::string> inner;
  for (const Graph& body : node.bodies) {
    for (const NodePtr& each : nodes_with_bodies(body)) {
      for (const Dim& size : each->own_sizes) inner.insert(size->name);
    }
  }
  std::vector<std::string> names(inner.begin(), inner.end());
  for (const Dim& size : node.own_sizes) names.push_back(size->name);
  return names;
}

}  // namespace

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
  const bool is_body = !contents.inputs.empty() && contents.inputs[0].node()->is_parameter;
  std::set<std::string> dimensions = is_body ? std::set<std::string>() : input_sizes(contents.inputs, where);
  for (const NodePtr& node : ancestors(roots, [&](const NodePtr& each) { return declared.contains(each); })) {
    if (node->kind == NodeKind::input) {
      fail_at(where, "the outputs depend on '{}', which is not among the graph's inputs: {}", node->name,
              quoted_list(names));
    }
    for (const std::string& name : sizes_made_by(*node)) {
      if (!dimensions.insert(name).second) fail_at(where, "two dynamic dimensions are named '{}'", name);
    }
    for (const Value& input : node->inputs) ++contents.uses[input];
    contents.nodes.push_back(node);
  }
  contents_ = std::make_shared<const Contents>(std::move(contents));
  requirements_ = std::make_shared<const std::vector<Requirement>>();
}

Graph Graph::with_requirements(std::vector<Requirement> requirements) const {
  for (const Requirement& each : requirements) {
    if (each.condition.dtype() != boolean)
      fail("a requirement is a condition on sizes, unlike {}", to_string(each.condition));
  }
  Graph result = *this;
  result.requirements_ = std::make_shared<const std::vector<Requirement>>(std::move(requirements));
  return result;
}

const std::vector<Value>& Graph::inputs() const { return contents_->inputs; }
const std::vector<Output>& Graph::outputs() const { return contents_->outputs; }
const std::vector<NodePtr>& Graph::nodes() const { return contents_->nodes; }

size_t Graph::uses(const Value& value) const {
  const auto found = contents_->uses.find(value);
  return found == contents_->uses.end() ? 0 : found->second;
}

}  // namespace weft
