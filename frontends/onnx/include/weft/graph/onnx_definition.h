#pragma once
// What an ONNX file holds, as plain data.

#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "weft/dsl/attributes.h"
#include "weft/runtime/buffer.h"

namespace weft {

struct OnnxGraph;

/// A number, or else a name, which may be empty, for a size that the inputs decide.
using OnnxExtent = std::variant<int64_t, std::string>;

/// What a model declares about one of its values.
struct OnnxType {
  std::string name;
  std::optional<DType> dtype = {};
  std::optional<std::vector<OnnxExtent>> shape = {};
  std::string unsupported = {};  ///< What the value is, if Weft has no such type.
  bool is_optional = false;
};

/// "x: f32[batch, 3]"
std::string to_string(const OnnxType& type);

struct OnnxAttributes {
  Attributes plain = {};
  std::map<std::string, Buffer> tensors = {};
  std::map<std::string, std::shared_ptr<const OnnxGraph>> graphs = {};
  /// Inside a function: the attribute of the function that each of these takes its value from.
  std::map<std::string, std::string> references = {};
  std::set<std::string> unsupported = {};  ///< Those of any other type, such as a list of tensors.
  std::map<std::string, std::vector<std::string>> texts = {};  ///< Lists of strings.
};

struct OnnxNode {
  std::string op_type;
  std::vector<std::string> inputs, outputs;  ///< An empty name leaves one out.
  OnnxAttributes attributes = {};
  std::string name = {};
  std::string domain = {};  ///< Empty for ONNX's own.
};

struct OnnxGraph {
  std::vector<OnnxType> inputs, outputs;
  std::vector<OnnxNode> nodes;
  /// Integers of four bits are widened to bytes.
  std::map<std::string, Buffer> initializers = {};
  std::vector<OnnxType> inner_values = {};
  /// The `TensorProto.DataType` of each input, initializer and constant that was widened.
  std::map<std::string, int64_t> widened = {};
};

/// The version of each domain's operators.
using OnnxOpsets = std::map<std::string, int64_t>;

struct OnnxFunction {
  std::string domain, name;
  OnnxGraph body;
  OnnxAttributes defaults = {};
  OnnxOpsets opsets = {};
  std::vector<std::string> attributes = {};  ///< Those that it declares with no default.
};

struct OnnxDefinition {
  OnnxGraph graph;
  OnnxOpsets opsets;
  std::vector<OnnxFunction> functions = {};
};

/// Reads a model, with its external data. A refusal names the file and the cause.
OnnxDefinition read_onnx(const std::filesystem::path& path);

/// Reads a tensor as ONNX's test folders store them.
Buffer read_onnx_tensor(const std::filesystem::path& path);

}  // namespace weft
