// Turns the messages of an ONNX file into plain data.

#include "reader/reader.h"

#include <weft_onnx.pb.h>

#include "reader/element_types.h"
#include "reader/parsing.h"
#include "reader/tensors.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

namespace pb = weft_onnx;

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <class Imports>
OnnxOpsets read_opsets(const Imports& imports) {
  OnnxOpsets opsets;
  for (const pb::OperatorSetIdProto& each : imports) opsets[plain_domain(each.domain())] = each.version();
  return opsets;
}

OnnxType read_type(const pb::ValueInfoProto& info) {
  OnnxType type{.name = info.name(), .is_optional = info.type().has_optional_type()};
  const pb::TypeProto& held = type.is_optional ? info.type().optional_type().elem_type() : info.type();
  if (!held.has_tensor_type()) {
    if (held.value_case() != pb::TypeProto::VALUE_NOT_SET)
      type.unsupported = "a sequence, map or sparse tensor";
    return type;
  }
  const pb::TypeProto::Tensor& tensor = held.tensor_type();
  type.dtype = exact_onnx_dtype(tensor.elem_type());
  if (!type.dtype && tensor.elem_type() != pb::TensorProto::UNDEFINED) {
    type.unsupported = "a tensor of " + onnx_dtype_name(tensor.elem_type());
  }
  if (!tensor.has_shape()) return type;
  type.shape.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    // Some exporters write -1 for an open size.
    const bool is_number = dim.has_dim_value() && dim.dim_value() >= 0;
    type.shape->push_back(is_number ? OnnxExtent(dim.dim_value()) : OnnxExtent(dim.dim_param()));
  }
  return type;
}

// An input takes integers of four bits as bytes, as weights do. An output would have to saturate.
OnnxType read_input(const pb::ValueInfoProto& info) {
  OnnxType type = read_type(info);
  const int64_t code = info.type().tensor_type().elem_type();
  return is_four_bits(code) ? OnnxType{type.name, held_onnx_dtype(code), type.shape} : type;
}

class Reader {
 public:
  explicit Reader(ModelFiles& files, size_t depth = 0) : files_(files), depth_(depth) {
    if (depth > max_nesting) fail("subgraphs nest more than {} deep", max_nesting);
  }

  OnnxGraph graph(pb::GraphProto& proto) const {
    OnnxGraph result;
    for (const pb::ValueInfoProto& info : proto.input()) {
      result.inputs.push_back(read_input(info));
      note_type(info.name(), info.type().tensor_type().elem_type(), result);
    }
    for (const pb::ValueInfoProto& info : proto.output()) result.outputs.push_back(read_type(info));
    for (const pb::ValueInfoProto& info : proto.value_info()) result.inner_values.push_back(read_type(info));
    for (pb::NodeProto& each : *proto.mutable_node()) add_node(each, result);
    for (pb::TensorProto& tensor : *proto.mutable_initializer()) {
      result.initializers[tensor.name()] = take_tensor(tensor, files_);
      note_type(tensor.name(), tensor.data_type(), result);
    }
    for (pb::SparseTensorProto& tensor : *proto.mutable_sparse_initializer()) {
      result.initializers[tensor.values().name()] = take_tensor(tensor, files_);
      note_type(tensor.values().name(), tensor.values().data_type(), result);
    }
    return result;
  }

  OnnxFunction function(pb::FunctionProto& proto) const {
    OnnxFunction result{plain_domain(proto.domain()),
                        with_overload(proto.name(), proto.overload()),
                        {},
                        {},
                        read_opsets(proto.opset_import())};
    for (const std::string& name : proto.input()) result.body.inputs.push_back({name});
    for (const std::string& name : proto.output()) result.body.outputs.push_back({name});
    for (pb::NodeProto& each : *proto.mutable_node()) add_node(each, result.body);
    result.attributes.assign(proto.attribute().begin(), proto.attribute().end());
    result.defaults = attributes(*proto.mutable_attribute_proto());
    return result;
  }

 private:
  static std::string with_overload(const std::string& name, const std::string& overload) {
    return overload.empty() ? name : name + ":" + overload;
  }

  static void note_type(const std::string& name, int64_t element_type, OnnxGraph& graph) {
    if (is_four_bits(element_type)) graph.widened[name] = element_type;
  }

  void add_node(pb::NodeProto& proto, OnnxGraph& graph) const {
    const bool is_constant = proto.op_type() == "Constant" || proto.op_type() == "ConstantOfShape";
    if (is_constant && proto.output_size() == 1 && proto.attribute_size() == 1) {
      const pb::AttributeProto& value = proto.attribute(0);
      note_type(proto.output(0), (value.has_t() ? value.t() : value.sparse_tensor().values()).data_type(),
                graph);
    }
    graph.nodes.push_back({with_overload(proto.op_type(), proto.overload()),
                           {proto.input().begin(), proto.input().end()},
                           {proto.output().begin(), proto.output().end()},
                           attributes(*proto.mutable_attribute()),
                           proto.name(),
                           plain_domain(proto.domain())});
  }

  OnnxAttributes attributes(google::protobuf::RepeatedPtrField<pb::AttributeProto>& protos) const {
    OnnxAttributes all;
    std::map<std::string, Attribute> plain;
    for (pb::AttributeProto& each : protos) add(each, plain, all);
    all.plain = Attributes::of(std::move(plain));
    return all;
  }

  void add(pb::AttributeProto& proto, std::map<std::string, Attribute>& plain, OnnxAttributes& all) const {
    const auto set = [&](Attribute value) { plain[proto.name()] = std::move(value); };
    if (!proto.ref_attr_name().empty()) {
      all.references[proto.name()] = proto.ref_attr_name();
      return;
    }
    // clang-format off
    switch (proto.type()) {
      case pb::AttributeProto::INT: return set(proto.i());
      case pb::AttributeProto::FLOAT: return set(double{proto.f()});
      case pb::AttributeProto::STRING: return set(proto.s());
      case pb::AttributeProto::INTS: return set(std::vector<int64_t>(proto.ints().begin(), proto.ints().end()));
      case pb::AttributeProto::FLOATS: return set(std::vector<double>(proto.floats().begin(), proto.floats().end()));
      case pb::AttributeProto::TENSOR: all.tensors[proto.name()] = take_tensor(*proto.mutable_t(), files_); return;
      case pb::AttributeProto::GRAPH: all.graphs[proto.name()] = std::make_shared<OnnxGraph>(Reader(files_, depth_ + 1).graph(*proto.mutable_g())); return;
      case pb::AttributeProto::SPARSE_TENSOR: all.tensors[proto.name()] = take_tensor(*proto.mutable_sparse_tensor(), files_); return;
      case pb::AttributeProto::STRINGS: all.texts[proto.name()] = {proto.strings().begin(), proto.strings().end()}; return;
      default: all.unsupported.insert(proto.name());
    }
    // clang-format on
  }

  ModelFiles& files_;
  size_t depth_;
};

OnnxDefinition definition_of(pb::ModelProto& proto, ModelFiles& files) {
  const Reader reader(files);
  OnnxDefinition definition{reader.graph(*proto.mutable_graph()), read_opsets(proto.opset_import())};
  for (pb::FunctionProto& each : *proto.mutable_functions())
    definition.functions.push_back(reader.function(each));
  return definition;
}

}  // namespace

OnnxDefinition read_onnx(ModelFiles& files) {
  pb::ModelProto proto = parse_model(files);
  try {
    return definition_of(proto, files);
  } catch (const Error& error) {
    fail("'{}': {}", files.model().string(), error.what());
  }
}

OnnxDefinition read_onnx(const std::filesystem::path& path) {
  ModelFiles files(path);
  return read_onnx(files);
}

const OnnxDefinition& onnx_standard() {
  static const OnnxDefinition standard = [] {
    const std::vector<unsigned char> bytes = {
#include "standard_functions.inc"
    };
    pb::ModelProto proto;
    if (!proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
      internal_error("the stored definitions of ONNX's operators are damaged");
    ModelFiles none({});
    return definition_of(proto, none);
  }();
  return standard;
}

std::string to_string(const OnnxType& type) {
  const std::string extents =
      listed(type.shape.value_or(std::vector<OnnxExtent>{"..."}), [](const OnnxExtent& extent) {
        const auto* size = std::get_if<std::string>(&extent);
        if (size == nullptr) return std::to_string(std::get<int64_t>(extent));
        return size->empty() ? "?" : *size;
      });
  return fmt::format("{}: {}[{}]", type.name, type.dtype ? to_string(*type.dtype) : "?", extents);
}

}  // namespace weft
