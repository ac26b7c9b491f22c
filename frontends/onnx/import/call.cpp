// Gives a converter its node's inputs, and adds to the graph on its behalf.

#include <algorithm>
#include <utility>

#include "import/importer.h"
#include "reader/element_types.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/ir.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/script.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/movement.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

const Value& list_input(const OnnxCall& call, size_t i) {
  if (std::cmp_greater(element_count(call.input(i).type().fixed().shape), max_operands)) {
    fail("input {} is {}, but a list has at most {} numbers", i, type_text(call.input(i)), max_operands);
  }
  return call.input(i);
}

// Element `position` of `list`, as a script that has `use` take it on.
Values from_element(const OnnxCall& call, const Value& list, size_t position,
                    const std::function<std::vector<Array>(Script&, const Expr&)>& use) {
  const Tensor x = input("x", list.dtype(), {volume(list.extents())});
  const Tensor at = input("at", i32, {});
  const auto body = [&](Script& s) {
    const Expr element = x(at());
    return use(s, s.let("number", cast(i64, x.dtype() == u64 ? min(element, max_elements) : element)));
  };
  return call.apply(Operator("size_of_element", {x, at}, script("read", body)),
                    {reshaped(list, x.shape(), call.name()),
                     Value::constant(Buffer::of<int32_t>({}, {static_cast<int32_t>(position)}))});
}

// A size is never negative, so this is the difference of two.
Expr read_signed(const OnnxCall& call, const Value& list, size_t position) {
  const Values parts = from_element(call, list, position, [](Script& s, const Expr& number) {
    const Array above = s.output("above", i64, {}), below = s.output("below", i64, {});
    above() = clamp(number, 0, max_elements);
    below() = -clamp(number, -max_elements, 0);
    return std::vector{above, below};
  });
  const Dim above = call.read_size(parts[0]);
  return above - call.read_size(parts[1]);
}

Expr read_count(const OnnxCall& call, const Value& list, size_t position) {
  return call.read_size(from_element(call, list, position, [](Script& s, const Expr& number) {
    const Array count = s.output("count", i64, {});
    s.require(number >= 0 && number <= max_elements, "an extent cannot be {0}", {number});
    count() = number;
    return std::vector{count};
  }));
}

// The elements of an input as sizes. `otherwise` gives those that only a run can tell.
std::vector<Expr> sizes_of(const OnnxCall& call, size_t input,
                           const std::function<Expr(const Expr& element, size_t position)>& otherwise) {
  KnownValues& known = call.scope().import().known;
  std::vector<Expr> sizes = known.elements(list_input(call, input));
  std::vector<Expr> conditions;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Expr size = known.as_size(sizes[i], conditions);
    sizes[i] = size.defined() ? size : otherwise(sizes[i], i);
  }
  for (const Expr& condition : conditions)
    call.require(condition, "a size is too large for arithmetic in floats");
  return sizes;
}

std::vector<Expr> read_sizes(const OnnxCall& call, size_t input, bool is_signed) {
  const Value& list = call.input(input);
  if (is_float(list.dtype())) fail("'{}' must hold integers, but is {}", list.node()->name, type_text(list));
  Reusable& reusable = call.scope().import().reusable;
  return sizes_of(call, input, [&](const Expr& element, size_t position) {
    if (reusable.counts.contains(element)) return reusable.counts.at(element);
    if (!is_signed) return reusable.counts[element] = read_count(call, list, position);
    Expr& size = reusable.signed_sizes[element];
    if (!size.defined()) size = read_signed(call, list, position);
    return size;
  });
}

}  // namespace

int64_t OnnxCall::opset() const { return scope_.opset(node_.domain); }

const Value& OnnxCall::input(size_t i) const {
  if (!has_input(i)) fail("it lacks input {}", i);
  return inputs_[i];
}

std::vector<Value> OnnxCall::inputs() const {
  std::vector<Value> all;
  all.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) all.push_back(input(i));
  return all;
}

Buffer OnnxCall::constant(const Value& value) const { return scope_.import().known.constant(value); }

std::vector<int64_t> OnnxCall::integers(size_t i) const {
  if (is_float(input(i).dtype())) fail("input {} must hold integers, but is {}", i, type_text(input(i)));
  const Buffer data = constant(list_input(*this, i));
  std::vector<int64_t> values;
  for (size_t k = 0; k < data.size(); ++k) values.push_back(element_of(data, k)->integer);
  return values;
}

std::vector<double> OnnxCall::reals(size_t i) const {
  const Buffer data = constant(list_input(*this, i));
  std::vector<double> values;
  for (size_t k = 0; k < data.size(); ++k) values.push_back(weft::cast(f64, element_of(data, k))->real);
  return values;
}

std::vector<Expr> OnnxCall::sizes(size_t i) const { return read_sizes(*this, i, true); }

std::vector<Dim> OnnxCall::extents(size_t i) const {
  std::vector<Dim> all;
  for (const Expr& size : read_sizes(*this, i, false)) all.emplace_back(size, SourceLocation());
  return all;
}

std::optional<std::vector<Expr>> OnnxCall::known_sizes(size_t i) const {
  std::vector<Expr> all = sizes_of(*this, i, [](const Expr&, size_t) { return Expr(); });
  return std::ranges::all_of(all, &Expr::defined) ? std::optional(std::move(all)) : std::nullopt;
}

Dim OnnxCall::read_size(const Value& count, const std::optional<Dim>& most) const {
  OnnxImport& import = scope_.import();
  const Value carrier =
      weft::read_size(count, fmt::format("count{}", import.dynamic_dimensions++), most, SourceLocation());
  import.known.note_sizes_of(carrier);
  return carrier.extents()[0];
}

void OnnxCall::require(const Expr& condition, const std::string& message) const {
  if (const Expr spelled = spelled_out(condition); spelled.as_integer() != 1)
    scope_.import().requirements.push_back({spelled, fmt::format("node '{}': {}", name(), message)});
}

bool OnnxCall::holds(const Expr& condition) const {
  if (is_from_data(condition))
    fail("{} depends on data, so it is not known to compile", to_string(condition));
  const Expr spelled = spelled_out(condition);
  const bool result =
      evaluate(with_likely_sizes(ir::substitute(spelled, scope_.import().size_values)))->integer != 0;
  require(result ? spelled : !spelled,
          fmt::format("it was compiled for sizes at which {} is {}", to_string(spelled), result));
  return result;
}

std::optional<Expr> OnnxCall::condition_on_shapes(const Value& value) const {
  return scope_.import().known.condition_on_shapes(value);
}

Values OnnxCall::apply(const Operator& op, std::vector<Value> inputs) const {
  return call_with_sizes(op, std::move(inputs), name(), [&](const Expr& extent) {
    std::vector<Value> sources = scope_.import().known.sources_of(extent);
    std::ranges::copy_if(inputs_, std::back_inserter(sources), &Value::defined);
    return sources;
  });
}

Values OnnxCall::apply_to_inputs(const Operator& op) const {
  std::vector<Value> given = inputs();
  for (Value& value : given) value = stored(value);
  return apply(op, given);
}

int64_t OnnxCall::element_type(const Value& value) const {
  const std::map<Value, int64_t>& narrow = scope_.import().narrow_types;
  return narrow.contains(value) ? narrow.at(value) : onnx_element_type(value.dtype());
}

Value OnnxCall::stored(const Value& value) const {
  return converted(value, held_onnx_dtype(element_type(value)).value_or(value.dtype()), name());
}

Value OnnxCall::cast(const Value& value, int64_t to) const {
  if (element_type(value) == to) return value;
  // This is always a new value, which is not listed as narrow.
  const Value source = stored(value);
  const Value result = apply(ops::cast(source.type(), onnx_dtype(to)), {source});
  if (!is_half(result.dtype())) return result;
  Value wide = converted(result, f32, name());
  scope_.import().narrow_types.emplace(wide, to);
  return wide;
}

Value OnnxCall::trim(const Value& buffer, const Value& count, int64_t axis) const {
  return weft::trim(buffer, count, fmt::format("count{}", scope_.import().dynamic_dimensions++), axis,
                    SourceLocation());
}

Values OnnxCall::subgraph(const std::string& attribute, const std::vector<Value>& inputs) const {
  const auto found = node().attributes.graphs.find(attribute);
  if (found == node_.attributes.graphs.end()) fail("it lacks the subgraph '{}'", attribute);
  return scope_.inner().convert(*found->second, inputs);
}

Values OnnxCall::expand(const OnnxFunction& function) const {
  return scope_.inline_function(function, node(), inputs_);
}

}  // namespace weft
