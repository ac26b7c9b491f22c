// Joins each anchor with its elementwise epilogue, and chains of other operators, into single kernels.

#include <algorithm>
#include <map>
#include <set>

#include "ir/composing.h"
#include "ir/node.h"
#include "passes/passes.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"

namespace weft {
namespace {

// Limits that keep one kernel quick to compile.
constexpr size_t most_nodes_in_group = 32;
constexpr double most_paths_in_epilogue = 256;

// Splits a graph into groups of nodes, each of which becomes one kernel. Only the last node of a group is
// read from outside it, so no group depends on itself. Nodes are known by their position in the graph.
class Grouping {
 public:
  Grouping(const Graph& graph, const PassContext& context)
      : nodes_(graph.nodes()), context_(context), readers_(nodes_.size()), last_(nodes_.size(), none) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      positions_.emplace(nodes_[i].get(), i);
      for (const Value& input : nodes_[i]->inputs) readers_[position(input)].insert(i);
    }
    for (const Output& output : graph.outputs()) returned_.insert(position(output.value));
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (is_anchor(*nodes_[i], context_)) claim_epilogue(i);
    }
    for (size_t i = nodes_.size(); i-- > 0;) {
      if (last_[i] == none) join_readers(i);
    }
  }

  /// In an order in which they can run.
  [[nodiscard]] std::vector<std::vector<NodePtr>> groups() const {
    std::vector<std::vector<NodePtr>> all(nodes_.size());
    for (size_t i = 0; i < nodes_.size(); ++i) all[last_[i]].push_back(nodes_[i]);
    std::erase_if(all, [](const std::vector<NodePtr>& group) { return group.empty(); });
    return all;
  }

 private:
  static constexpr size_t none = SIZE_MAX;

  [[nodiscard]] size_t position(const Value& value) const { return positions_.at(value.node().get()); }

  [[nodiscard]] bool can_fuse(size_t i) const {
    const Node& node = *nodes_[i];
    return node.op && last_[i] == none && !is_alias(node) && !is_anchor(node, context_) &&
           is_declarative(*node.op);
  }

  // Groups an anchor with the elementwise nodes after it. Readers are taken in graph order until one does not
  // fit. The group ends at the last node that left no reader waiting, since only its last node may be read
  // from outside.
  void claim_epilogue(size_t anchor) {
    const Node& first = *nodes_[anchor];
    // The number of paths from the anchor to each node taken. An epilogue is flattened into one expression,
    // which grows with that number.
    std::map<size_t, double> paths = {{anchor, 1}};
    std::set<size_t> waiting = readers_[anchor];
    size_t end = anchor;
    size_t newest = anchor;
    const bool takes_epilogue = !first.fusion && first.results.size() == 1 && states_its_type(nodes_[anchor]);
    std::vector<NodePtr> epilogue;
    while (takes_epilogue && !waiting.empty() && !returned_.contains(newest) &&
           paths.size() < most_nodes_in_group) {
      newest = waiting.extract(waiting.begin()).value();
      const Node& node = *nodes_[newest];
      bool fits = can_fuse(newest) && node.known_at_load == first.known_at_load;
      double paths_here = 0;
      for (size_t i = 0; fits && i < node.inputs.size(); ++i) {
        const auto inside = paths.find(position(node.inputs[i]));
        if (inside == paths.end()) continue;
        fits = is_elementwise_in(*node.op, i);
        paths_here += inside->second;
      }
      epilogue.push_back(nodes_[newest]);
      if (!fits || paths_here > most_paths_in_epilogue || !share_sizes(epilogue, {Value(nodes_[anchor])}))
        break;
      paths.emplace(newest, paths_here);
      if (waiting.empty()) end = newest;
      waiting.insert(readers_[newest].begin(), readers_[newest].end());
    }
    for (const auto& taken : paths) {
      if (taken.first <= end) last_[taken.first] = end;
    }
  }

  // Adds a node to the chain that holds all its readers, if there is one. Otherwise it starts a group.
  void join_readers(size_t i) {
    const bool fuses = can_fuse(i);
    last_[i] = i;
    if (!fuses) return;
    const size_t last = returned_.contains(i) ? none : last_[*readers_[i].begin()];
    std::vector<NodePtr> longer = {nodes_[i]};
    const auto chain = chains_.find(last);
    if (chain != chains_.end()) longer.insert(longer.end(), chain->second.begin(), chain->second.end());
    const bool joins =
        chain != chains_.end() && longer.size() <= most_nodes_in_group &&
        nodes_[i]->known_at_load == nodes_[last]->known_at_load &&
        std::ranges::all_of(readers_[i], [&](size_t reader) { return last_[reader] == last; }) &&
        share_sizes(longer);
    if (joins) last_[i] = last;
    chains_[last_[i]] = joins ? longer : std::vector{nodes_[i]};
  }

  // Whether the operator itself shows which extents of its result are equal, as an epilogue takes them to be.
  static bool states_its_type(const NodePtr& node) {
    const std::vector<Dim> type = Value(node).type().shape;
    const std::vector<Dim>& own = node->op->outputs()[0].shape();
    return same_extents(with_sizes(type, bind_sizes(type, own)), with_sizes(own, {}));
  }

  const std::vector<NodePtr>& nodes_;
  const PassContext& context_;
  std::map<const Node*, size_t> positions_;
  std::vector<std::set<size_t>> readers_;
  std::set<size_t> returned_;
  std::vector<size_t> last_;                       // For each node, the last one of its group.
  std::map<size_t, std::vector<NodePtr>> chains_;  // By last node, for the groups that have no anchor.
};

std::string joined_names(const std::vector<NodePtr>& group) {
  std::set<std::string> seen;
  std::string name;
  for (const NodePtr& node : group) {
    if (seen.insert(node->name).second) name += (name.empty() ? "" : " + ") + node->name;
  }
  return name;
}

}  // namespace

Graph fuse(const Graph& graph, const PassContext& context) {
  std::map<Value, Value> renewed;
  const auto renew = [&](std::vector<Value> values) {
    for (Value& value : values) value = renewed.at(value);
    return values;
  };
  for (const std::vector<NodePtr>& group : Grouping(graph, context).groups()) {
    const NodePtr& first = group.front();
    Values results;
    if (group.size() == 1) {
      results = results_of(with_inputs(first, renew(first->inputs)));
    } else if (is_anchor(*first, context)) {
      const Composite epilogue = compose({group.begin() + 1, group.end()}, {Value(first)});
      std::vector<Value> inputs = first->inputs;
      inputs.insert(inputs.end(), epilogue.inputs.begin() + 1, epilogue.inputs.end());
      const Fusion fusion = {*first->op, flatten(epilogue.op)};
      results = call_fused(compose(fusion), fusion, renew(inputs), joined_names(group));
    } else {
      const Composite chain = compose(group);
      results = call(chain.op, renew(chain.inputs), joined_names(group));
    }
    for (size_t i = 0; i < results.size(); ++i) renewed.emplace(Value(group.back(), i), results[i]);
  }
  std::vector<Output> outputs = graph.outputs();
  for (Output& output : outputs) output.value = renewed.at(output.value);
  return {graph.inputs(), outputs};
}

}  // namespace weft
