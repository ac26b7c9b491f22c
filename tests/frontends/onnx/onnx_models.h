#pragma once
// ONNX models that are written in place.

#include "support/networks.h"
#include "weft/graph/session.h"

namespace weft::test {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;

inline Buffer ints(const Ints& values) { return Buffer::of({std::ssize(values)}, values); }
inline Buffer scalar(int64_t value) { return Buffer::of<int64_t>({}, {value}); }

// A model whose inputs are "x0", "x1", ... and whose output is "y".
inline OnnxModel model_of(const std::vector<OnnxNode>& nodes, size_t inputs,
                          const std::map<std::string, Buffer>& constants = {}, int64_t opset = 23) {
  OnnxGraph graph = {{}, {{"y"}}, nodes, constants};
  for (size_t i = 0; i < inputs; ++i) graph.inputs.push_back({"x" + std::to_string(i)});
  return OnnxModel({graph, {{"", opset}}});
}

inline Buffer run(const std::string& op_type, const std::vector<Buffer>& inputs,
                  const Attributes& attributes = {}, int64_t opset = 23) {
  OnnxNode node = {op_type, {}, {"y"}, {attributes}};
  for (size_t i = 0; i < inputs.size(); ++i) node.inputs.push_back("x" + std::to_string(i));
  return Session(model_of({node}, inputs.size(), {}, opset))({inputs.begin(), inputs.end()})[0];
}

inline OnnxAttributes subgraphs(const std::map<std::string, OnnxGraph>& graphs) {
  OnnxAttributes attributes;
  for (const auto& [name, graph] : graphs) attributes.graphs[name] = std::make_shared<const OnnxGraph>(graph);
  return attributes;
}

}  // namespace weft::test
