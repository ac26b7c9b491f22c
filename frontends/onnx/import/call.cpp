// Gives a converter its node's inputs, and adds to the graph on its behalf.

#include <utility>

#include "import/importer.h"
#include "reader/element_types.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/ir.h"
#include "weft/dsl/printer.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/movement.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

const Value& list_input(const OnnxCall& call, size_t i) {
  if (std::cmp_greater(element_count(call.input(i).bound().shape), max_operands)) {
    fail("input {} is {}, but a list has at most {} numbers", i, type_text(call.input(i)), max_operands);
  }
  return call.input(i);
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

std::vector<Expr> OnnxCall::sizes(size_t i) const {
  std::vector<Expr> conditions;
  std::vector<Expr> sizes = scope_.import().known.sizes(list_input(*this, i), conditions);
  for (const Expr& condition : conditions) require(condition, "a size is too large for arithmetic in floats");
  return sizes;
}

void OnnxCall::require(const Expr& condition, const std::string& message) const {
  if (is_from_data(condition))
    fail("{} depends on data, so it cannot be required of the inputs", to_string(condition));
  if (const Expr spelled = spelled_out(condition); spelled.as_integer() != 1)
    scope_.import().requirements.push_back({spelled, fmt::format("node '{}': {}", name(), message)});
}

bool OnnxCall::holds(const Expr& condition) const {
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
  while (inputs.size() < op.inputs().size()) {
    const Tensor& next = op.inputs()[inputs.size()];
    if (next.rank() != 2 || next.dim(0)->op != Op::size || next.dim(1).as_integer() != 0) break;
    inputs.push_back(is_from_data(next.dim(0)) ? scope_.import().known.carrier(next.dim(0)->name)
                                               : size_carrier(spelled_out(next.dim(0)), SourceLocation()));
  }
  return call(op, inputs, name(), SourceLocation());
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
