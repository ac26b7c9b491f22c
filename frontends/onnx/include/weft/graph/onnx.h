#pragma once
// Loads an ONNX model, and makes a graph of it for given inputs.

#include "weft/graph/onnx_converter.h"

namespace weft {

/// What is given for one input of a model. With no name, it binds by order.
struct Argument {
  Argument(const Buffer& data) : Argument("", data) {}
  Argument(std::string input, const Buffer& data) : name(std::move(input)), type(data.type()), value(data) {}
  /// Enough to compile, unless the model takes a shape or the like from this input's elements.
  Argument(std::string input, TensorType of) : name(std::move(input)), type(std::move(of)) {}

  std::string name;
  TensorType type;
  std::optional<Buffer> value;
};

/// Which of the sizes that a model leaves open stay so in its graph.
enum class OpenSizes : uint8_t {
  none,
  above_one,  ///< Those that are neither 0 nor 1, which may broadcast or be squeezed.
  all,
};

/// A model for one set of input types, or for all that differ from those in open sizes.
struct Specialization {
  Graph graph;
  std::vector<size_t> fixed_inputs;  ///< The inputs whose elements it holds for, too.
};

struct InputSizes;
class ModelFiles;

/// An ONNX model before its input sizes are known. Immutable and cheap to copy.
class OnnxModel {
 public:
  struct Input {
    OnnxType type;
    bool has_default = false;  ///< An initializer serves if it is not given.
    bool is_read = true;
  };

  /// Names all unsupported operators in one refusal.
  static OnnxModel load(const std::filesystem::path& path,
                        const OnnxConverters& converters = OnnxConverters::builtin());
  explicit OnnxModel(OnnxDefinition definition, const OnnxConverters& converters = OnnxConverters::builtin());

  [[nodiscard]] const std::vector<Input>& inputs() const;

  [[nodiscard]] const std::vector<OnnxType>& outputs() const;

  /// The arguments as the model takes them: named, in its order, converted to its types, and without those
  /// that it never reads. Refuses a wrong name, type or shape, listing what the model wants.
  [[nodiscard]] std::vector<Argument> bind(std::vector<Argument> arguments, const Warn& warn = {}) const;

  /// `bind`, after adding an argument with no elements for each needed input that has none. Its shape is in
  /// `shapes`, or else as declared, with 1 for each open size.
  [[nodiscard]] std::vector<Argument> bind_shapes(const std::map<std::string, Shape>& shapes,
                                                  std::vector<Argument> arguments = {},
                                                  const Warn& warn = {}) const;

  /// The graph whose inputs are `bind(arguments)`. With open sizes, it is planned for sizes like theirs.
  [[nodiscard]] Specialization specialize(const std::vector<Argument>& arguments,
                                          OpenSizes open = OpenSizes::none) const;

  /// The graph for `bind_shapes(shapes)`.
  [[nodiscard]] Graph graph(const std::map<std::string, Shape>& shapes = {}) const;

  /// The graph in which each size that `shapes` does not fix is named. `likely` has values for such names.
  [[nodiscard]] Graph open_graph(const std::map<std::string, Shape>& shapes = {},
                                 const std::map<std::string, int64_t>& likely = {}) const;

 private:
  friend class Session;
  OnnxModel(OnnxDefinition definition, const OnnxConverters& converters, std::shared_ptr<ModelFiles> files);

  /// A copy that can only bind arguments and be read again.
  [[nodiscard]] OnnxModel without_definition() const;
  [[nodiscard]] bool can_read_again() const;
  [[nodiscard]] OnnxModel read_again() const;

  [[nodiscard]] Specialization imported(const std::vector<Argument>& arguments,
                                        const InputSizes& sizes) const;

  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// The elements of each argument. Refuses one that has none.
std::vector<Buffer> values_of(const std::vector<Argument>& arguments);

}  // namespace weft
