#pragma once
// How an ONNX node becomes nodes of a graph.

#include <functional>

#include "weft/graph/graph.h"
#include "weft/graph/onnx_definition.h"

namespace weft {

class OnnxScope;

/// What a converter sees of its node.
class OnnxCall {
 public:
  OnnxCall(OnnxScope& scope, const OnnxNode& node, std::vector<Value> inputs)
      : scope_(scope), node_(node), inputs_(std::move(inputs)) {}

  [[nodiscard]] const std::string& name() const { return node_.name; }
  /// The version of the node's domain that the model uses.
  [[nodiscard]] int64_t opset() const;
  /// The node is refused if it has one that neither the converter asks about nor ONNX defines.
  [[nodiscard]] const Attributes& attributes() const { return node_.attributes.plain; }
  [[nodiscard]] const OnnxNode& node() const {
    was_node_read_ = true;
    return node_;
  }
  /// Whether the converter may have read the tensors and subgraphs among the attributes.
  [[nodiscard]] bool was_node_read() const { return was_node_read_; }

  [[nodiscard]] bool has_input(size_t i) const { return i < inputs_.size() && inputs_[i].defined(); }
  /// Refuses an input that is left out.
  [[nodiscard]] const Value& input(size_t i) const;
  [[nodiscard]] std::vector<Value> inputs() const;
  [[nodiscard]] bool wants_output(size_t i) const {
    return i < node_.outputs.size() && !node_.outputs[i].empty();
  }

  /// The elements of a value that must be known to compile, such as a list of axes. If they come from small
  /// inputs of the model, the graph is specialized on those. Otherwise, if they depend on data, refuses.
  [[nodiscard]] Buffer constant(const Value& value) const;
  [[nodiscard]] std::vector<int64_t> integers(size_t input) const;
  [[nodiscard]] std::vector<double> reals(size_t input) const;
  /// Like `integers`, as i32 expressions that may use named sizes. Numbers saturate. One that depends on data
  /// is read when the model runs.
  [[nodiscard]] std::vector<Expr> sizes(size_t input) const;
  /// The same for numbers that may not be negative.
  [[nodiscard]] std::vector<Dim> extents(size_t input) const;
  /// `sizes`, if none has to be read. It takes floats that are whole too.
  [[nodiscard]] std::optional<std::vector<Expr>> known_sizes(size_t input) const;
  /// The one i32 or i64 in `count`, as a new dynamic dimension.
  [[nodiscard]] Dim read_size(const Value& count, const std::optional<Dim>& most = {}) const;

  /// Refuses each run that breaks `condition`, which is on sizes. If the model's inputs give those, a
  /// `Session` then compiles for that run's own.
  void require(const Expr& condition, const std::string& message) const;
  /// Whether a condition on those holds at the sizes for which the model is imported. Every run must then
  /// agree.
  [[nodiscard]] bool holds(const Expr& condition) const;
  /// The value of one bool, if the extents of the model's inputs decide it.
  [[nodiscard]] std::optional<Expr> condition_on_shapes(const Value& value) const;

  /// `call`, under the node's name. Inputs that only bind a size may be left out.
  [[nodiscard]] Values apply(const Operator& op, std::vector<Value> inputs) const;
  /// `apply` to all of the node's inputs, each in the type that the model has it in.
  [[nodiscard]] Values apply_to_inputs(const Operator& op) const;
  /// The `TensorProto.DataType` that `value` has in the model. Half precision is computed in f32.
  [[nodiscard]] int64_t element_type(const Value& value) const;
  /// `value` in that type, if it is half precision. A converter may return halves, which the next one gets as
  /// f32.
  [[nodiscard]] Value stored(const Value& value) const;
  /// ONNX's Cast, which rounds to half precision too.
  [[nodiscard]] Value cast(const Value& value, int64_t element_type) const;
  /// `trim`, under a new name.
  [[nodiscard]] Value trim(const Value& buffer, const Value& count, int64_t axis = 0) const;
  /// Converts the subgraph in that attribute.
  [[nodiscard]] Values subgraph(const std::string& attribute, const std::vector<Value>& inputs) const;
  /// Converts `function` in the node's place, with the node's inputs and attributes.
  [[nodiscard]] Values expand(const OnnxFunction& function) const;

  /// For Weft's own converters.
  [[nodiscard]] OnnxScope& scope() const { return scope_; }

 private:
  OnnxScope& scope_;
  const OnnxNode& node_;
  std::vector<Value> inputs_;
  mutable bool was_node_read_ = false;
};

/// Gives the node's outputs in order. It may leave out the last ones if they are not wanted.
using OnnxConverter = std::function<Values(const OnnxCall&)>;

/// Converters by domain and operator. A value: adding to a copy changes no other.
class OnnxConverters {
 public:
  using Table = std::map<std::pair<std::string, std::string>, OnnxConverter>;

  static const OnnxConverters& builtin();

  /// ONNX's own domain is "". Replaces any converter that the operator had.
  [[nodiscard]] OnnxConverters with(const std::string& domain, const std::string& op_type,
                                    OnnxConverter converter) const;

  /// With a converter for the node that PyTorch exports for `op`: its name, in the domain "weft." and its
  /// name.
  [[nodiscard]] OnnxConverters with(const Operator& op) const;

  [[nodiscard]] const Table& all() const { return table_; }

 private:
  Table table_;
};

}  // namespace weft
