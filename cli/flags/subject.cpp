// Loads the model or operator that a subcommand works on, and reads or makes up its inputs.

#include "flags/subject.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "flags/parsing.h"
#include "images/image.h"
#include "weft/dsl/arguments.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/printer.h"
#include "weft/graph/single_operator.h"
#include "weft/runtime/contains.h"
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
    for (T& value : buffer.values<T>()) value = static_cast<T>(is_float(type.dtype) ? real(random) : integer);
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

std::string ending_of(const std::filesystem::path& file) {
  std::string ending = file.extension().string();
  for (char& c : ending) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return ending;
}

bool is_model_file(const std::string& path) { return ending_of(path) == ".onnx"; }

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

// The input that an image is for: the one named, or else the first that could be an image and is not yet
// `taken`.
OnnxType image_input(const OnnxModel& model, const std::string& name, std::set<std::string>& taken) {
  for (const OnnxModel::Input& input : model.inputs()) {
    const bool could_be =
        !input.has_default && input.is_read && (!input.type.shape || input.type.shape->size() >= 3);
    if (name.empty() ? could_be && taken.insert(input.type.name).second : name == input.type.name)
      return input.type;
  }
  return {name};
}

// Integers tend to be indices or lengths, which can fail a run or change its time.
void note_made_up(const std::string& name, DType dtype) {
  if (is_integer(dtype) && size_in_bytes(dtype) >= 4)
    note(fmt::format("the integers in '{0}' are made up; give real ones with --input {0}=FILE", name));
}

// A named size is at its likely value.
std::vector<Buffer> operands_of(const Operator& op, const std::map<std::string, Buffer>& given,
                                Missing missing) {
  std::vector<Buffer> operands;
  for (const Tensor& tensor : op.inputs()) {
    const SymbolicType type = SymbolicType::of(tensor);
    const auto found = given.find(tensor.name());
    if (found == given.end() && missing == Missing::refused) {
      fail("the input '{0}' of '{1}', {2}, is missing; give it with --input {0}=FILE", tensor.name(),
           op.name(), to_string(type));
    }
    for (const Dim& size : sizes_in({type.shape.begin(), type.shape.end()})) {
      if (found != given.end() || size->traits.likely != 0 || missing == Missing::shape_only) continue;
      fail(
          "the input '{0}' of '{1}' is {2}; fix its sizes with --shape {0}=... or --input {0}=FILE, or leave "
          "them open with --size {3}=N",
          tensor.name(), op.name(), to_string(type), size->name);
    }
    if (found == given.end() && missing == Missing::made_up) note_made_up(tensor.name(), tensor.dtype());
    operands.push_back(found == given.end() ? made_up({type.dtype, likely_shape(type.shape)}, 0)
                                            : found->second);
  }
  static_cast<void>(bind_inputs(op, operands));
  return operands;
}

// An operator's weights are constants, as in a network, so that packing them is no part of a run.
Subject subject_of(const Operator& op, const std::vector<Buffer>& data) {
  std::map<size_t, Buffer> weights;
  std::vector<Argument> arguments;
  for (size_t i = 0; i < data.size(); ++i) {
    const std::string& name = op.inputs()[i].name();
    const bool is_weights = (name == "w" && i > 0) || contains(op.constant_inputs(), name);
    if (is_weights && SymbolicType::of(op.inputs()[i]).is_fixed()) {
      weights.emplace(i, data[i]);
    } else {
      arguments.emplace_back(name, data[i]);
    }
  }
  return {op.name(), graph_of(op, weights), arguments};
}

}  // namespace

Flags SubjectFlags::flags() {
  const Flags own = {
      {"model", "MODEL.onnx", "The model", &model_},
      {"--input", "[NAME=]FILE", "A .npy or .pb file, or an image; by order if it has no name", &inputs_,
       false, true},
      {"--shape", "INPUT=1x128", "The shape of an input", &shapes_},
      {"--resize", "N|HxW", "Resize an image's shorter side, or both", &resize_},
      {"--crop", "N|HxW", "Then keep its center", &crop_},
      {"--mean", "R,G,B", "Then subtract this from its values, which run from 0 to 1", &mean_},
      {"--std", "R,G,B", "Then divide them by this", &deviation_},
  };
  return own + operator_.flags();
}

std::vector<Argument> SubjectFlags::read_inputs(
    const std::function<OnnxType(const std::string&)>& type_of) const {
  const Preprocessing steps = {parse_size("--resize", resize_), parse_size("--crop", crop_), mean_,
                               deviation_};
  if (!std::ranges::all_of(mean_, [](double mean) { return std::isfinite(mean); }) ||
      !std::ranges::all_of(deviation_, [](double deviation) { return std::isnormal(deviation); })) {
    throw UsageError("--mean and --std take finite numbers, and --std cannot be 0");
  }
  std::vector<Argument> arguments;
  bool has_image = false;
  for (const std::string& text : inputs_) {
    const auto [name, file] = name_and_file(text);
    // Checked first, since a mistyped name with an unknown ending would otherwise get an error about images.
    if (std::error_code error; !std::filesystem::exists(std::filesystem::status(file, error)))
      fail("cannot read the input '{}': {}", file.string(), error.message());
    const std::string extension = ending_of(file);
    if (extension == ".npy" || extension == ".npz") {
      arguments.emplace_back(name, load_npy(file));
    } else if (extension == ".pb") {
      arguments.emplace_back(name, read_onnx_tensor(file));
    } else {
      arguments.emplace_back(name, load_image(file, type_of(name), steps));
      has_image = true;
    }
  }
  if (!has_image && !(resize_.empty() && crop_.empty() && mean_.empty() && deviation_.empty())) {
    throw UsageError("--resize, --crop, --mean and --std apply to an image, but no --input is one");
  }
  return arguments;
}

Subject SubjectFlags::load_operator(Settings& settings, Missing missing) const {
  std::map<std::string, SymbolicType> types = parse_symbolic_shapes(shapes_);
  std::map<std::string, Buffer> given;
  for (const Argument& argument : read_inputs([](const std::string& name) { return OnnxType{name}; })) {
    if (argument.name.empty()) throw UsageError("with --op, name each input: --input NAME=FILE");
    // A shape with named sizes may stand beside the file, whose own shape then only has to fit it.
    const auto [type, is_new] = types.emplace(argument.name, argument.type);
    if ((!is_new && type->second.is_fixed()) ||
        !given.emplace(argument.name, argument.value.value_or(Buffer())).second)
      throw UsageError(fmt::format("the input '{}' is given twice", argument.name));
    type->second.dtype = argument.type.dtype;
  }
  const Operator op = operator_.make(settings.extensions, types);
  Subject subject = subject_of(op, operands_of(op, given, missing));
  if (const std::optional<Schedule> schedule = operator_.schedule(op, settings)) {
    // Passes would rename the stages that the schedule names.
    CompileOptions& options = settings.options;
    options.passes.level = 0;
    options.recipes = options.recipes.with_first_choice(
        [op, chosen = *schedule](const Operator& each, const Target&, Knobs&) {
          return to_string(each) == to_string(with_numbered_sizes(op)) ? std::optional(Plan{each, chosen})
                                                                       : std::nullopt;
        });
  }
  return subject;
}

Subject SubjectFlags::load(Settings& settings, Missing missing) const {
  // --input takes several files, and so also a model that follows it.
  if (const auto model = std::ranges::find_if(inputs_, is_model_file);
      model_.empty() && model != inputs_.end()) {
    SubjectFlags mended = *this;
    mended.model_ = *model;
    std::erase(mended.inputs_, *model);
    return mended.load(settings, missing);
  }
  if (!operator_.name_unless(model_).empty()) return load_operator(settings, missing);

  std::map<std::string, Shape> shapes;
  for (const auto& [name, type] : parse_shapes(shapes_)) shapes.emplace(name, type.shape);
  const OnnxModel model = OnnxModel::load(model_, settings.extensions.converters);
  std::set<std::string> taken;
  for (const std::string& text : inputs_) taken.insert(name_and_file(text).first);
  std::vector<Argument> arguments =
      read_inputs([&](const std::string& name) { return image_input(model, name, taken); });
  if (missing == Missing::refused) arguments = model.bind(arguments, note);
  const std::map<std::string, int64_t> likely = operator_.likely_sizes();
  arguments = model.bind_shapes(shapes, arguments, likely.empty() ? note : Warn());
  const Graph graph = likely.empty() ? model.specialize(arguments).graph : model.open_graph(shapes, likely);
  for (const Value& input : graph.inputs()) {
    const auto argument = std::ranges::find(arguments, input.node()->name, &Argument::name);
    if (!argument->value && !input.type().is_fixed()) argument->type.shape = likely_shape(input.extents());
  }
  for (Argument& argument : arguments) {
    if (argument.value || missing != Missing::made_up) continue;
    note_made_up(argument.name, argument.type.dtype);
    // A mask of ones hides nothing, and 1 is a valid token.
    argument.value = made_up(argument.type, 1);
  }
  return {model_, graph, arguments};
}

}  // namespace weft::cli
