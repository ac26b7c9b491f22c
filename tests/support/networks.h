#pragma once
// Shorthands for building graphs in tests.

#include "support/checks.h"
#include "weft/graph/compile.h"
#include "weft/graph/interpret.h"
#include "weft/operators/conv.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/movement.h"

namespace weft::test {

inline Value map(const std::string& function, const std::vector<Value>& inputs) {
  std::vector<SymbolicType> types;
  for (const Value& input : inputs) types.push_back(input.type());
  return call(ops::elementwise(function, types), inputs);
}

inline Value weights(const Shape& shape, unsigned seed = 7) {
  return Value::constant(random_buffer({f32, shape}, seed));
}

inline Value number(float value) { return Value::constant(Buffer::of<float>({}, {value})); }

inline Value conv(const Value& x, int64_t channels, int64_t size = 3, int64_t pad = 1, unsigned seed = 7) {
  const Value w = weights({channels, x.bound().shape[1], size, size}, seed);
  return call(
      ops::conv2d({x.bound(), w.bound().shape, {.pads_before = {pad, pad}, .pads_after = {pad, pad}}}),
      {x, w});
}

inline Value reshape(const Value& x, const Shape& shape) {
  return call(ops::reshape(x.type(), to_dims(shape)), {x});
}

inline Value transpose(const Value& x, const std::vector<int64_t>& order) {
  return call(ops::transpose(x.type(), order), {x});
}

inline Graph graph_of(const std::vector<Value>& inputs, const std::vector<Value>& results) {
  std::vector<Output> outputs;
  for (const Value& result : results) outputs.push_back({"y" + std::to_string(outputs.size()), result});
  return {inputs, outputs};
}

inline std::vector<Buffer> random_inputs(const Graph& graph) {
  std::vector<Buffer> inputs;
  for (const Value& input : graph.inputs()) inputs.push_back(random_buffer(input.bound(), inputs.size() + 1));
  return inputs;
}

/// The operators of the nodes that a run computes, in order.
inline std::vector<std::string> operators_of(const Graph& graph) {
  std::vector<std::string> names;
  for (const NodePtr& node : graph.nodes()) {
    if (node->op && !node->known_at_load) names.push_back(node->op->name());
  }
  return names;
}

inline testing::AssertionResult all_agree(const std::vector<Buffer>& actual,
                                          const std::vector<Buffer>& expected, double tolerance = 1e-4) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << actual.size() << " outputs";
  for (size_t i = 0; i < actual.size(); ++i) {
    if (testing::AssertionResult same = agrees(actual[i], expected[i], tolerance); !same)
      return same << " in output " << i;
  }
  return testing::AssertionSuccess();
}

/// Whether the compiled graph gives what the interpreter makes of it as written.
inline testing::AssertionResult compiles_right(const Graph& graph, const CompileOptions& options = {}) {
  const std::vector<Buffer> inputs = random_inputs(graph);
  return all_agree(compile(graph, options)(inputs), interpret(graph, inputs));
}

}  // namespace weft::test
