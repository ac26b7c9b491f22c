// Checks an ONNX model as it is loaded, and imports it for each set of inputs.

#include <algorithm>
#include <set>

#include "import/importer.h"
#include "import/node_order.h"
#include "import/survey.h"
#include "model/binding.h"
#include "model/input_sizes.h"
#include "reader/reader.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/onnx.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

constexpr int64_t newest_opset = 29;

void refuse_unsupported_types(const char* role, const std::vector<OnnxType>& types) {
  for (const OnnxType& type : types) {
    if (!type.unsupported.empty())
      fail("the {} '{}' is {}, which is not supported", role, type.name, type.unsupported);
  }
}

Output output_for(const OnnxImport& import, const OnnxType& type, Value value) {
  if (const auto* optional = compound_of<OnnxOptional>(import, value)) {
    if (scalar_value(optional->is_present).value_or(false).as_integer() != 1)
      fail("the output '{}' is an optional that may be empty, which is not supported", type.name);
    value = optional->held;
  }
  if (compound_of<OnnxList>(import, value) != nullptr)
    fail("the output '{}' is a sequence, which is not supported", type.name);
  const auto* open = compound_of<OpenRank>(import, value);
  const bool is_narrowed = is_half(type.dtype.value_or(f32)) && value.dtype() == f32;
  return {type.name, is_narrowed ? converted(value, *type.dtype, type.name) : value,
          open != nullptr ? Expr(open->absent_axes.extents()[0]) : Expr()};
}

}  // namespace

struct OnnxModel::Contents {
  OnnxDefinition definition;
  OnnxConverters converters;
  std::vector<Input> inputs;
  std::shared_ptr<ModelFiles> files;  ///< Null if it was not loaded from any.
};

OnnxModel OnnxModel::load(const std::filesystem::path& path, const OnnxConverters& converters) {
  const auto files = std::make_shared<ModelFiles>(path);
  OnnxDefinition definition = read_onnx(*files);
  try {
    return {std::move(definition), converters, files};
  } catch (const Error& error) {
    fail("'{}': {}", path.string(), error.what());
  }
}

OnnxModel::OnnxModel(OnnxDefinition definition, const OnnxConverters& converters)
    : OnnxModel(std::move(definition), converters, nullptr) {}

OnnxModel::OnnxModel(OnnxDefinition definition, const OnnxConverters& converters,
                     std::shared_ptr<ModelFiles> files) {
  sort_functions(definition);
  survey(definition, converters);
  if (definition.opsets.contains("") && definition.opsets.at("") > newest_opset) {
    fail("opset {} is newer than {}, the last that is supported", definition.opsets.at(""), newest_opset);
  }
  const OnnxGraph& graph = definition.graph;
  std::set<std::string> read;
  add_names_read(graph, read);
  std::vector<Input> inputs;
  std::vector<OnnxType> needed;
  for (const OnnxType& type : graph.inputs) {
    const Input& input = inputs.emplace_back(
        Input{type, graph.initializers.contains(type.name) || (type.is_optional && type.unsupported.empty()),
              read.contains(type.name)});
    if (input.is_read && !input.has_default) needed.push_back(type);
  }
  if (std::max(needed.size(), graph.outputs.size()) > max_operands) {
    fail("it has {} inputs and {} outputs, and the limit is {} of each", needed.size(), graph.outputs.size(),
         max_operands);
  }
  refuse_unsupported_types("input", needed);
  refuse_unsupported_types("output", graph.outputs);
  contents_ = std::make_shared<const Contents>(
      Contents{std::move(definition), converters, std::move(inputs), std::move(files)});
}

OnnxModel OnnxModel::without_definition() const {
  OnnxModel copy = *this;
  OnnxDefinition outline;
  outline.graph.outputs = outputs();
  copy.contents_ =
      std::make_shared<const Contents>(Contents{outline, contents_->converters, inputs(), contents_->files});
  return copy;
}

const std::vector<OnnxType>& OnnxModel::outputs() const { return contents_->definition.graph.outputs; }

bool OnnxModel::can_read_again() const { return contents_->files && contents_->files->are_held(); }

OnnxModel OnnxModel::read_again() const {
  try {
    return {read_onnx(*contents_->files), contents_->converters, contents_->files};
  } catch (const Error& error) {
    fail("these inputs need the model to be compiled again, but {}", error.what());
  }
}

const std::vector<OnnxModel::Input>& OnnxModel::inputs() const { return contents_->inputs; }

std::vector<Argument> OnnxModel::bind(std::vector<Argument> arguments, const Warn& warn) const {
  return bind_arguments(inputs(), named_arguments(inputs(), std::move(arguments)), warn);
}

std::vector<Argument> OnnxModel::bind_shapes(const std::map<std::string, Shape>& shapes,
                                             std::vector<Argument> arguments, const Warn& warn) const {
  return bind_arguments(
      inputs(), with_shapes(inputs(), named_arguments(inputs(), std::move(arguments)), shapes, warn), warn);
}

Specialization OnnxModel::specialize(const std::vector<Argument>& arguments, OpenSizes open) const {
  const std::vector<Argument> bound = bind(arguments);
  return imported(bound, sizes_like(inputs(), bound, open));
}

Graph OnnxModel::open_graph(const std::map<std::string, Shape>& shapes,
                            const std::map<std::string, int64_t>& likely) const {
  const std::vector<Argument> bound = bind_shapes(shapes);
  return imported(bound, sizes_beside(inputs(), bound, shapes, likely)).graph;
}

Specialization OnnxModel::imported(const std::vector<Argument>& arguments, const InputSizes& sizes) const {
  const OnnxGraph& source = contents_->definition.graph;
  OnnxImport import{contents_->definition, contents_->converters};
  import.size_values = sizes.values;
  std::vector<Value> given;
  std::vector<Value> declared(source.inputs.size());
  for (const Argument& argument : arguments) {
    given.push_back(Value::input(argument.name, sizes.types[given.size()]));
    declared[std::ranges::find(source.inputs, argument.name, &OnnxType::name) - source.inputs.begin()] =
        given.back();
    if (argument.value) import.known.offer(given.back(), *argument.value);
    if (sizes.has_open_elements) import.known.open_elements(given.back(), import.size_values);
  }
  import.has_open_sizes = !std::ranges::all_of(sizes.types, &SymbolicType::is_fixed);
  for (size_t i = 0; i < declared.size(); ++i) {
    if (!source.inputs[i].is_optional || source.initializers.contains(source.inputs[i].name)) continue;
    const Value held =
        declared[i].defined() && is_half(declared[i].dtype()) ? converted(declared[i], f32, "") : declared[i];
    declared[i] =
        placeholder_for(import, OnnxOptional{Value::constant(Buffer::of<bool>({}, {held.defined()})), held});
  }
  const Values results = OnnxScope(import).convert(source, declared);

  std::vector<Output> outputs;
  for (size_t i = 0; i < results.size(); ++i)
    outputs.push_back(output_for(import, source.outputs[i], results[i]));
  std::vector<size_t> fixed;
  for (size_t i = 0; i < given.size(); ++i) {
    if (import.known.fixed_inputs().contains(given[i])) fixed.push_back(i);
  }
  return {Graph(given, outputs, SourceLocation()).with_requirements(import.requirements), fixed};
}

Graph OnnxModel::graph(const std::map<std::string, Shape>& shapes) const {
  return specialize(bind_shapes(shapes)).graph;
}

std::vector<Buffer> values_of(const std::vector<Argument>& arguments) {
  std::vector<Buffer> values;
  for (const Argument& argument : arguments) {
    if (!argument.value) fail("the input '{}' has a shape, but no elements", argument.name);
    values.push_back(*argument.value);
  }
  return values;
}

}  // namespace weft
