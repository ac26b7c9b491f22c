// Walks a model's nodes, hands each to its converter, and inlines functions.

#include "import/importer.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "import/attribute_check.h"
#include "import/node_order.h"
#include "reader/element_types.h"
#include "weft/graph/building.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

bool fits(const OnnxType& declared, const Value& value) {
  if (declared.dtype && declared.dtype != value.dtype() &&
      !(is_half(*declared.dtype) && value.dtype() == f32))
    return false;
  return !declared.shape ||
         std::ranges::equal(*declared.shape, value.extents(), [](const OnnxExtent& a, const Dim& b) {
           return !std::holds_alternative<int64_t>(a) ||
                  b.as_integer().value_or(std::get<int64_t>(a)) == std::get<int64_t>(a);
         });
}

// Exporters leave stale shapes on ONNX's own operators, whose meaning the specification settles anyway. For
// any other, what the model declares is all there is to check a converter against.
void check_outputs(const OnnxNode& node, const Values& results,
                   const std::map<std::string, OnnxType>& declared) {
  bool agrees = true;
  std::vector<std::string> wanted;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    const auto found = declared.find(node.outputs[i]);
    wanted.push_back(found == declared.end() ? node.outputs[i] : to_string(found->second));
    agrees = agrees && i < results.size() && results[i].defined() &&
             (node.domain.empty() || found == declared.end() || fits(found->second, results[i]));
  }
  if (agrees) return;
  std::vector<std::string> given;
  for (const Value& result : results) given.push_back(result.defined() ? type_text(result) : "nothing");
  fail("it declares the outputs {}, but its operator gives {}", quoted_list(wanted), quoted_list(given));
}

// Copies the attribute `from` of `source` to `target` as `to`, if it has one.
bool copy_attribute(const OnnxAttributes& source, const std::string& from, OnnxAttributes& target,
                    const std::string& to) {
  if (source.tensors.contains(from)) {
    target.tensors[to] = source.tensors.at(from);
  } else if (source.graphs.contains(from)) {
    target.graphs[to] = source.graphs.at(from);
  } else if (source.texts.contains(from)) {
    target.texts[to] = source.texts.at(from);
  } else if (source.unsupported.contains(from)) {
    target.unsupported.insert(to);
  } else if (const Attribute* value = source.plain.find(from)) {
    target.plain = target.plain.with(to, *value);
  } else {
    return false;
  }
  return true;
}

// Any other operator would take the placeholder for a tensor.
void refuse_compounds(const OnnxImport& import, const OnnxNode& node, const std::vector<Value>& inputs) {
  const std::string& kind = node.op_type;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool takes_one = kind == "Identity" || (kind == "Loop" && i >= 2) || kind.starts_with("Optional") ||
                           (i == 0 && (kind == "ConcatFromSequence" ||
                                       (kind.starts_with("Sequence") && kind != "SequenceConstruct")));
    if (import.compounds.contains(inputs[i]) && !(takes_one && node.domain.empty()))
      fail("input {} must be a tensor, but is a sequence or an optional", i);
  }
}

auto full_name(const OnnxFunction& function) { return std::tie(function.domain, function.name); }

}  // namespace

void count_nodes(OnnxImport& import, size_t more) {
  import.nodes += more;
  if (import.nodes > max_nodes) fail("the model has more than {} nodes once inlined", max_nodes);
}

void sort_functions(OnnxDefinition& definition) { std::ranges::sort(definition.functions, {}, full_name); }

const OnnxFunction* find_function(const OnnxDefinition& definition, const OnnxNode& node) {
  const auto found =
      std::ranges::equal_range(definition.functions, std::tie(node.domain, node.op_type), {}, full_name);
  if (found.size() > 1) fail("the function '{}' is defined twice", node.op_type);
  return found.empty() ? nullptr : &found.front();
}

OnnxScope OnnxScope::inner() const {
  if (depth_ == max_nesting) fail("functions and subgraphs nest more than {} deep", max_nesting);
  OnnxScope scope(import_);
  scope.opsets_ = opsets_;
  scope.outer_ = this;
  scope.given_ = given_;
  scope.defaults_ = defaults_;
  scope.prefix_ = prefix_;
  scope.depth_ = depth_ + 1;
  return scope;
}

int64_t OnnxScope::opset(const std::string& domain) const {
  for (const OnnxOpsets* opsets : {opsets_, &import_.definition.opsets}) {
    if (const auto found = opsets->find(domain); found != opsets->end()) return found->second;
  }
  fail("the model imports no opset for the domain '{}'", domain);
}

Value OnnxScope::find(const std::string& name) const {
  if (name.empty()) return {};
  for (const OnnxScope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->values_.find(name); found != scope->values_.end()) return found->second;
  }
  fail("nothing before it gives '{}': the value is missing, or the nodes are in a cycle", name);
}

OnnxNode OnnxScope::resolved(const OnnxNode& node) const {
  OnnxNode result = node;
  result.name = prefix_ + (node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
  for (const auto& [name, source] : node.attributes.references) {
    if (given_ != nullptr && !copy_attribute(*given_, source, result.attributes, name)) {
      copy_attribute(*defaults_, source, result.attributes, name);
    }
  }
  return result;
}

Values OnnxScope::inline_function(const OnnxFunction& function, const OnnxNode& node,
                                  std::vector<Value> inputs) const {
  OnnxScope scope = inner();
  scope.opsets_ = &function.opsets;
  scope.outer_ = nullptr;
  scope.given_ = &node.attributes;
  scope.defaults_ = &function.defaults;
  scope.prefix_ = node.name + "/";
  inputs.resize(std::max(inputs.size(), function.body.inputs.size()));
  return scope.convert(function.body, inputs);
}

Values OnnxScope::convert_at_each_rank(const OnnxNode& node, const std::vector<Value>& inputs) {
  const auto open = std::ranges::find_if(
      inputs, [&](const Value& input) { return compound_of<OpenRank>(import_, input) != nullptr; });
  if (open == inputs.end() || node.op_type == "Identity") return convert(node, inputs);
  return at_each_rank(OnnxCall(*this, node, inputs), *open, [&](const Value& ranked) {
    count_nodes(import_, 1);
    std::vector<Value> given = inputs;
    std::ranges::replace(given, *open, ranked);
    Values results = convert_at_each_rank(node, given);
    // A branch has no gaps among its results.
    results.resize(std::min(results.size(), node.outputs.size()));
    std::ranges::replace(results, Value(), ranked);
    return results;
  });
}

Values OnnxScope::convert(const OnnxNode& resolved, const std::vector<Value>& inputs) {
  OnnxNode node = resolved;
  auto asked = std::make_shared<std::set<std::string>>();
  node.attributes.plain = node.attributes.plain.watched(asked);
  Values results;
  bool saw_the_rest = true;
  const auto converter = import_.converters.all().find({node.domain, node.op_type});
  if (converter != import_.converters.all().end()) {
    refuse_four_bits(node, inputs);
    refuse_compounds(import_, node, inputs);
    const OnnxCall call(*this, node, inputs);
    results = converter->second(call);
    saw_the_rest = call.was_node_read();
    pass_on_precision(node, inputs, results);
  } else {
    const OnnxFunction& function = *find_function(import_.definition, node);
    results = inline_function(function, node, inputs);
    // A function need not use all that it declares.
    for (const std::string& name : function.attributes) {
      if (!node.attributes.tensors.contains(name) && !node.attributes.graphs.contains(name) &&
          !node.attributes.texts.contains(name) && !node.attributes.unsupported.contains(name))
        asked->insert(name);
    }
    for (const auto& each : function.defaults.plain.all()) asked->insert(each.first);
  }
  const AttributeUse use = {*std::exchange(asked, nullptr), saw_the_rest};
  check_attributes(node, node.domain.empty() ? opset("") : 0, use);
  return results;
}

// Nearly all of ONNX's operators give floats of the type of their first float input.
void OnnxScope::pass_on_precision(const OnnxNode& node, const std::vector<Value>& inputs,
                                  const Values& results) {
  const bool has_own_type =
      node.op_type.starts_with("Cast") || node.op_type == "BitCast" || node.attributes.plain.has("dtype") ||
      (node.op_type == "DequantizeLinear" && node.attributes.plain.has("output_dtype")) ||
      (!node.domain.empty() && node.domain != microsoft_domain) || !node.attributes.graphs.empty();
  const auto first = std::ranges::find_if(
      inputs, [](const Value& each) { return each.defined() && is_float(each.dtype()); });
  if (has_own_type || first == inputs.end() || !import_.narrow_types.contains(*first)) return;
  // The statistics of a layer norm are f32, and a recurrence's state may be.
  const size_t count =
      node.op_type == "LayerNormalization" || node.op_type == "LinearAttention" ? 1 : results.size();
  for (const Value& result : results | std::views::take(count)) {
    if (result.defined() && result.dtype() == f32)
      import_.narrow_types.emplace(result, import_.narrow_types.at(*first));
  }
}

// Any other operator would take them for the bytes that hold them.
void OnnxScope::refuse_four_bits(const OnnxNode& node, const std::vector<Value>& inputs) const {
  static const std::set<std::string> readers = {"Cast", "DequantizeLinear", "GatherBlockQuantized",
                                                "Identity", "Shape"};
  for (const Value& input : inputs) {
    const auto type = import_.narrow_types.find(input);
    if (type != import_.narrow_types.end() && is_four_bits(type->second) && !readers.contains(node.op_type))
      fail("{} is supported only as weights that are dequantized", onnx_dtype_name(type->second));
  }
}

// Converters compute in f32, so they never see a half.
void OnnxScope::define(const OnnxGraph& graph, const std::string& name, const Value& value) {
  values_[name] = value;
  if (!value.defined()) return;
  if (is_half(value.dtype())) {
    values_[name] = converted(value, f32, name);
    import_.narrow_types.emplace(values_[name], onnx_element_type(value.dtype()));
  } else if (const auto type = graph.widened.find(name); type != graph.widened.end()) {
    import_.narrow_types.emplace(value, type->second);
  }
}

Values OnnxScope::convert(const OnnxGraph& graph, const std::vector<Value>& inputs) {
  if (inputs.size() != graph.inputs.size()) {
    fail("its body takes {} inputs, but was given {}", graph.inputs.size(), inputs.size());
  }
  // An empty body counts too, or loops around it could go on for ever.
  count_nodes(import_, std::max<size_t>(graph.nodes.size(), 1));
  for (const auto& [name, data] : graph.initializers) define(graph, name, Value::constant(data, name));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = graph.inputs[i].name;
    define(graph, name, inputs[i].defined() ? inputs[i] : values_[name]);
    const DType type = graph.inputs[i].dtype.value_or(f32);
    if (is_half(type) && inputs[i].defined() && inputs[i].dtype() == f32)
      import_.narrow_types.emplace(inputs[i], onnx_element_type(type));
  }
  std::map<std::string, OnnxType> declared;
  for (const std::vector<OnnxType>* types : {&graph.outputs, &graph.inner_values}) {
    for (const OnnxType& type : *types) declared.emplace(type.name, type);
  }

  for (const OnnxNode* written : nodes_in_order(graph)) {
    const OnnxNode node = resolved(*written);
    try {
      std::vector<Value> operands;
      for (const std::string& name : node.inputs) operands.push_back(find(name));
      const Values results = convert_at_each_rank(node, operands);
      check_outputs(node, results, declared);
      for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i)
        define(graph, node.outputs[i], results[i]);
    } catch (const Error& error) {
      fail("node '{}' ({}): {}", node.name, node.op_type, error.what());
    }
  }

  Values outputs;
  for (const OnnxType& output : graph.outputs) {
    if (outer_ == nullptr && !values_.contains(output.name))
      fail("nothing gives the output '{}'", output.name);
    outputs.push_back(find(output.name));
    if (!outputs.back().defined()) fail("nothing gives the output '{}'", output.name);
  }
  return outputs;
}

}  // namespace weft
