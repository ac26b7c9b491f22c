// Drops the outputs that nothing reads, with the stages and inputs that only they need.

#include <algorithm>
#include <map>
#include <set>

#include "passes/passes.h"
#include "weft/dsl/stage.h"

namespace weft {
namespace {

struct Pruned {
  Operator op;
  std::vector<Value> inputs;
};

// The call with only its live outputs and the inputs that they read, if that saves work. Inputs that bind
// sizes stay.
std::optional<Pruned> prune(const NodePtr& node, const std::set<Value>& live) {
  const Operator& op = *node->op;
  TensorList outputs;
  for (const Value& result : results_of(node)) {
    if (live.contains(result)) outputs.push_back(op.outputs()[result.index()]);
  }
  const Operator fewer =
      outputs.size() == op.outputs().size() ? op : Operator(op.name(), op.inputs(), outputs, op.where());
  std::set<Tensor> read;
  for (const StagePtr& stage : fewer.stages()) {
    for (const Tensor& tensor : tensors_read(*stage)) read.insert(tensor);
  }
  TensorList tensors;
  std::vector<Value> inputs;
  for (size_t i = 0; i < node->inputs.size(); ++i) {
    const Tensor& tensor = op.inputs()[i];
    if (!read.contains(tensor) && SymbolicType(tensor.dtype(), tensor.shape()).is_fixed()) continue;
    tensors.push_back(tensor);
    inputs.push_back(node->inputs[i]);
  }
  if (fewer.stages().size() == op.stages().size() && inputs == node->inputs) return std::nullopt;
  return Pruned{Operator(op.name(), tensors, outputs, op.where()), inputs};
}

}  // namespace

// A graph holds no node that its outputs do not reach, so what can be dead is inside nodes.
Graph remove_dead_code(const Graph& graph, const PassContext& context) {
  std::set<Value> live;
  for (const Output& output : graph.outputs()) live.insert(output.value);
  const auto is_live = [&](const Value& value) { return live.contains(value); };
  std::vector<std::pair<NodePtr, std::optional<Pruned>>> kept;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (std::ranges::none_of(results_of(*node), is_live)) continue;
    const auto pruned = (*node)->op && !is_anchor(**node, context) ? prune(*node, live) : std::nullopt;
    for (const Value& input : pruned ? pruned->inputs : (*node)->inputs) live.insert(input);
    kept.emplace_back(*node, pruned);
  }

  std::ranges::reverse(kept);
  std::map<Value, Value> renewed;
  for (const auto& [node, pruned] : kept) {
    std::vector<Value> inputs = pruned ? pruned->inputs : node->inputs;
    for (Value& input : inputs) input = renewed.at(input);
    const Values results =
        pruned ? call(pruned->op, inputs, node->name) : results_of(with_inputs(node, inputs));
    auto next = results.begin();
    for (const Value& old : results_of(node)) {
      if (!pruned || is_live(old)) renewed.emplace(old, *next++);
    }
  }
  std::vector<Output> outputs = graph.outputs();
  for (Output& output : outputs) output.value = renewed.at(output.value);
  return {graph.inputs(), outputs};
}

}  // namespace weft
