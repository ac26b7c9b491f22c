#include "subject.h"

#include <algorithm>
#include <random>

#include "image.h"
#include "parsing.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/npy.h"

namespace weft::cli {
namespace {

// Floats are random, from -1 to 1.
Buffer made_up(const TensorType& type, int integer) {
  std::minstd_rand random(1);
  Buffer buffer(type);
  visit_dtype(type.dtype, [&]<class T>(T) {
    std::uniform_real_distribution<double> real(-1, 1);
    for (T& value : buffer.values<T>())
      value = static_cast<T>(std::is_floating_point_v<T> ? real(random) : integer);
  });
  return buffer;
}

Shape parse_size(const std::string& flag, const std::string& text) {
  Shape size = parse_shape(flag, text);
  if (size.size() > 2 ||
      std::ranges::any_of(size, [](int64_t side) { return side == 0 || side > max_elements; })) {
    throw UsageError(fmt::format("{} takes a size such as 224 or 480x640, not '{}'", flag, text));
  }
  return size;
}

// "NAME=FILE" or "FILE". Either may itself hold '='.
std::pair<std::string, std::filesystem::path> name_and_file(const std::string& text) {
  std::error_code ignored;
  const size_t first = std::filesystem::exists(text, ignored) ? std::string::npos : text.find('=');
  for (size_t equals = first; equals != std::string::npos; equals = text.find('=', equals + 1)) {
    if (std::filesystem::exists(text.substr(equals + 1), ignored))
      return {text.substr(0, equals), text.substr(equals + 1)};
  }
  if (first == std::string::npos) return {"", text};
  return {text.substr(0, first), text.substr(first + 1)};
}

// The input that an image is for: the one named, or else the first that could be an image.
OnnxType image_input(const OnnxModel& model, const std::string& name) {
  for (const OnnxModel::Input& input : model.inputs()) {
    const bool could_be =
        !input.has_default && input.is_read && (!input.type.shape || input.type.shape->size() >= 3);
    if (name.empty() ? could_be : name == input.type.name) return input.type;
  }
  return {name};
}

}  // namespace

Flags SubjectFlags::model_flags() {
  return {
      {"model", "MODEL.onnx", "The model", &model_, true},
      {"--input", "[NAME=]FILE", "A .npy or .pb file, or an image; by order if it has no name", &inputs_,
       false, true},
      {"--shape", "INPUT=1x128", "The shape of an input", &shapes_},
      {"--resize", "N|HxW", "Resize an image's shorter side, or both", &resize_},
      {"--crop", "N|HxW", "Then keep its center", &crop_},
      {"--mean", "R,G,B", "Then subtract this from its values, which run from 0 to 1", &mean_},
      {"--std", "R,G,B", "Then divide them by this", &deviation_},
  };
}

Flags SubjectFlags::model_or_operator_flags() {
  Flags flags = model_flags();
  flags[0].required = false;
  return flags + Flags{{"--op", "NAME",
                        "One operator in place of a model; --shape x=8x8:i64 also gives a type", &operator_},
                       {"--attr", "KEY=VALUE", "An attribute of that operator", &attributes_}};
}

std::vector<Argument> SubjectFlags::read_inputs(const OnnxModel& model) const {
  const auto reals = [](const char* flag, const std::string& text) {
    return text.empty() ? std::vector<double>() : parse_reals(flag, text);
  };
  const Preprocessing steps = {parse_size("--resize", resize_), parse_size("--crop", crop_),
                               reals("--mean", mean_), reals("--std", deviation_)};
  if (std::ranges::count(steps.deviation, 0) > 0) throw UsageError("--std cannot be 0");
  std::vector<Argument> arguments;
  bool has_image = false;
  for (const std::string& text : inputs_) {
    const auto [name, file] = name_and_file(text);
    std::string extension = file.extension().string();
    for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (extension == ".npy" || extension == ".npz") {
      arguments.emplace_back(name, load_npy(file));
    } else if (extension == ".pb") {
      arguments.emplace_back(name, read_onnx_tensor(file));
    } else {
      arguments.emplace_back(name, load_image(file, image_input(model, name), steps));
      has_image = true;
    }
  }
  if (!has_image && !(resize_ + crop_ + mean_ + deviation_).empty()) {
    throw UsageError("--resize, --crop, --mean and --std apply to an image, but no --input is one");
  }
  return arguments;
}

// An operator's weights are constants, as in a network, so that packing them is no part of a run.
Subject SubjectFlags::load_operator(const Extensions& extensions) const {
  std::map<std::string, SymbolicType> types;
  for (const auto& [name, type] : parse_shapes(shapes_)) types.emplace(name, type);
  const Operator op = extensions.operators.make(operator_, types, parse_attributes(attributes_));
  std::vector<Value> operands;
  std::vector<Value> inputs;
  std::vector<Argument> arguments;
  for (const Tensor& tensor : op.inputs()) {
    const Buffer data = made_up(tensor.type(), 0);
    if (tensor.name() == "w" && !inputs.empty()) {
      operands.push_back(Value::constant(data, tensor.name()));
    } else {
      operands.push_back(inputs.emplace_back(Value::input(tensor.name(), data.type())));
      arguments.emplace_back(tensor.name(), data);
    }
  }
  std::vector<Output> outputs;
  for (const Value& result : call(op, operands))
    outputs.push_back({op.outputs()[result.index()].name(), result});
  return {operator_, Graph(inputs, outputs), arguments};
}

Subject SubjectFlags::load(const Extensions& extensions, Missing missing) const {
  if (model_.empty() == operator_.empty()) throw UsageError("give a model or --op, and not both");
  if (operator_.empty() && !attributes_.empty()) throw UsageError("--attr goes with --op");
  if (!operator_.empty() && !inputs_.empty()) throw UsageError("--op takes --shape, not --input");
  if (!operator_.empty()) return load_operator(extensions);

  std::map<std::string, Shape> shapes;
  for (const auto& [name, type] : parse_shapes(shapes_)) shapes.emplace(name, type.shape);
  const OnnxModel model = OnnxModel::load(model_, extensions.converters);
  std::vector<Argument> arguments = read_inputs(model);
  if (missing == Missing::refused) arguments = model.bind(arguments, note);
  arguments = model.bind_shapes(shapes, arguments, note);
  const Graph graph = model.specialize(arguments).graph;
  for (Argument& argument : arguments) {
    // A mask of ones hides nothing, and 1 is a valid token.
    if (!argument.value && missing == Missing::made_up) argument.value = made_up(argument.type, 1);
  }
  return {model_, graph, arguments};
}

}  // namespace weft::cli
