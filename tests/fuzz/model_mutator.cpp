// Makes one random change to a parsed ONNX model, often to an extreme value.

#include "fuzz/model_mutator.h"

#include <weft_onnx.pb.h>

#include <array>
#include <cmath>
#include <random>

#include "weft/graph/onnx_converter.h"

namespace weft::test {
namespace {

namespace pb = weft_onnx;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void change(pb::ModelProto& model) {
    if (one_in(20)) return any(*model.mutable_opset_import()).set_version(below(30));
    if (!model.functions().empty() && one_in(2))
      return change(*any(*model.mutable_functions()).mutable_node());
    change(*model.mutable_graph());
  }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }
  bool one_in(size_t count) { return below(count) == 0; }

  template <class List>
  typename List::value_type& any(List& list) {
    return list.empty() ? *list.Add() : list[below(list.size())];
  }

  int64_t integer() {
    constexpr auto edges = std::to_array<int64_t>({33, 256, 4097, 46341, 65536, 1 << 30, INT32_MAX - 1,
                                                   INT32_MAX, int64_t{1} << 32, int64_t{1} << 62, INT64_MAX});
    if (!one_in(3)) return below(10) - 3;
    const int64_t edge = edges[below(edges.size())];
    return one_in(3) ? -edge - below(2) : edge;
  }

  float real() {
    constexpr auto edges = std::to_array<float>({0.5F, 1e-9F, 1e-40F, 3e38F, INFINITY, -INFINITY, NAN});
    return one_in(2) ? static_cast<float>(integer()) : edges[below(edges.size())];
  }

  // Makes the list longer or shorter, or else changes nothing.
  template <class List>
  bool resized(List& list) {
    if (list.empty() || !one_in(4)) return false;
    if (one_in(2)) {
      list.RemoveLast();
    } else {
      const auto copy = any(list);
      *list.Add() = copy;
    }
    return true;
  }

  void change(pb::GraphProto& graph) {
    if (!graph.initializer().empty() && one_in(3)) return change(any(*graph.mutable_initializer()));
    if (graph.input().empty() || one_in(2)) return change(*graph.mutable_node());
    pb::TypeProto::Tensor& type = *any(*graph.mutable_input()).mutable_type()->mutable_tensor_type();
    if (one_in(5)) return type.set_elem_type(below(17));
    auto& extents = *type.mutable_shape()->mutable_dim();
    if (!resized(extents)) any(extents).set_dim_value(integer());
  }

  void change(google::protobuf::RepeatedPtrField<pb::NodeProto>& nodes) {
    pb::NodeProto& node = any(nodes);
    const OnnxConverters::Table& operators = OnnxConverters::builtin().all();
    if (one_in(8))
      return node.set_op_type(std::next(operators.begin(), below(operators.size()))->first.second);
    if (one_in(8)) return prepend_to(nodes, node);
    if (!node.attribute().empty() && !one_in(3)) return change(any(*node.mutable_attribute()));
    if (resized(*node.mutable_input()) || resized(*node.mutable_output())) return;
    const std::string name =
        one_in(4) ? "" : any(*(one_in(2) ? any(nodes).mutable_input() : any(nodes).mutable_output()));
    any(*node.mutable_input()) = name;
  }

  // Puts a node in front of one of the inputs of `reader`. Most make an extent depend on data.
  void prepend_to(google::protobuf::RepeatedPtrField<pb::NodeProto>& nodes, pb::NodeProto& reader) {
    constexpr std::array operators = {"NonZero",   "NonZero",         "Shape",
                                      "Transpose", "ConstantOfShape", "Flatten"};
    std::string& input = any(*reader.mutable_input());
    pb::NodeProto& added = *nodes.Add();
    added.set_op_type(operators[below(operators.size())]);
    added.add_input(input);
    added.add_output(input += "'");
    int place = nodes.size() - 1;
    for (; &nodes[place - 1] != &reader; --place) nodes.SwapElements(place, place - 1);
    nodes.SwapElements(place, place - 1);
  }

  void change(pb::AttributeProto& attribute) {
    if (attribute.has_g()) return change(*attribute.mutable_g());
    if (attribute.has_t()) return change(*attribute.mutable_t());
    if (attribute.has_i()) return attribute.set_i(integer());
    if (attribute.has_f()) return attribute.set_f(real());
    if (!attribute.floats().empty()) any(*attribute.mutable_floats()) = real();
    if (!attribute.ints().empty() && !resized(*attribute.mutable_ints()))
      any(*attribute.mutable_ints()) = integer();
  }

  void change(pb::TensorProto& tensor) {
    if (!tensor.int64_data().empty()) {
      if (!resized(*tensor.mutable_int64_data())) any(*tensor.mutable_int64_data()) = integer();
      if (tensor.dims_size() == 1) tensor.set_dims(0, tensor.int64_data_size());
    } else if (!tensor.float_data().empty()) {
      any(*tensor.mutable_float_data()) = real();
    } else if (!tensor.int32_data().empty()) {
      any(*tensor.mutable_int32_data()) = static_cast<int32_t>(integer());
    } else {
      any(*tensor.mutable_dims()) = integer();
    }
  }

  std::mt19937 random_;
};

}  // namespace

std::string mutated_model(std::string_view bytes, unsigned seed) {
  pb::ModelProto model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return "";
  Mutator(seed).change(model);
  return model.SerializeAsString();
}

}  // namespace weft::test
