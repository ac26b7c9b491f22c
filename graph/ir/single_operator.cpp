// Wraps an operator in a graph of one call.

#include "weft/graph/single_operator.h"

namespace weft {

Graph graph_of(const Operator& op, const std::map<size_t, Buffer>& constants) {
  std::vector<Value> operands;
  std::vector<Value> inputs;
  for (const Tensor& tensor : op.inputs()) {
    const auto given = constants.find(operands.size());
    operands.push_back(given != constants.end()
                           ? Value::constant(given->second, tensor.name())
                           : inputs.emplace_back(Value::input(tensor.name(), SymbolicType::of(tensor))));
  }
  std::vector<Output> outputs;
  for (const Value& result : call(op, operands))
    outputs.push_back({op.outputs()[result.index()].name(), result});
  return {inputs, outputs};
}

}  // namespace weft
