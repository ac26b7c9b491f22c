// Runs a graph node by node in the interpreter, and finds where compiled code departs from it.

#include "weft/graph/interpret.h"

#include <map>

#include "weft/dsl/interpreter.h"
#include "weft/graph/compile.h"
#include "weft/graph/input_check.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using Known = std::map<Value, Buffer>;

Known given_values(const Graph& graph, const std::vector<Buffer>& inputs) {
  InputCheck check(graph);
  const ir::Substitution sizes = check.sizes_for(inputs);
  Known known;
  for (size_t i = 0; i < inputs.size(); ++i) known.emplace(graph.inputs()[i], inputs[i]);
  for (const NodePtr& node : graph.nodes()) {
    if (node->data) known.emplace(Value(node), *node->data);
    if (node->kind == NodeKind::size)
      known.emplace(Value(node),
                    Buffer(SymbolicType(boolean, with_sizes(node->results[0].extents, sizes)).fixed()));
  }
  return known;
}

std::vector<Buffer> interpret_node(const Node& node, const Known& known) {
  std::vector<Buffer> inputs;
  for (const Value& input : node.inputs) inputs.push_back(known.at(input));
  try {
    if (node.op) return interpret(*node.op, inputs);
    TensorType type = inputs[0].type();
    const int32_t count = inputs[1].values<int32_t>()[0];
    if (count < 0 || count > type.shape[0])
      fail("the dynamic dimension is not between 0 and {}", type.shape[0]);
    type.shape[0] = count;
    return {Buffer::borrow(type, inputs[0].data()).clone()};
  } catch (const Error& error) {
    fail("node '{}': {}", node.name, error.what());
  }
}

bool is_computed(const Node& node) { return node.kind == NodeKind::call || node.kind == NodeKind::trim; }

}  // namespace

std::vector<Buffer> interpret(const Graph& graph, const std::vector<Buffer>& inputs) {
  Known known = given_values(graph, inputs);
  for (const NodePtr& node : graph.nodes()) {
    if (!is_computed(*node)) continue;
    const std::vector<Buffer> results = interpret_node(*node, known);
    for (size_t i = 0; i < results.size(); ++i) known.emplace(Value(node, i), results[i]);
  }
  std::vector<Buffer> outputs;
  for (const Output& output : graph.outputs()) outputs.push_back(known.at(output.value).clone());
  return outputs;
}

std::optional<std::string> first_differing_node(const Graph& graph, const std::vector<Buffer>& inputs,
                                                const CompileOptions& options, const Tolerance& tolerance) {
  const Graph optimized = optimize(graph, options);
  std::vector<Output> every_result;
  for (const NodePtr& node : optimized.nodes()) {
    if (!is_computed(*node)) continue;
    for (const Value& result : results_of(node)) every_result.push_back({node->name, result});
  }
  const Program program =
      lower(Graph(optimized.inputs(), every_result).with_requirements(optimized.requirements()), options);
  const std::vector<Buffer> compiled = compile(program, options)(inputs);

  Known known = given_values(optimized, inputs);
  for (size_t i = 0; i < compiled.size(); ++i) known.emplace(every_result[i].value, compiled[i]);
  for (const NodePtr& node : optimized.nodes()) {
    if (!is_computed(*node)) continue;
    const std::vector<Buffer> expected = interpret_node(*node, known);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (const auto how = difference(known.at(Value(node, i)), expected[i], tolerance)) {
        return fmt::format("output {} of node '{}' differs from the interpreter's: {}", i, node->name, *how);
      }
    }
  }
  return std::nullopt;
}

}  // namespace weft
