// Makes nodes: checks their inputs, binds named sizes and infers the types of their results.

#include <algorithm>
#include <atomic>
#include <numeric>

#include "ir/node.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/graph/bodies.h"
#include "weft/graph/sizes.h"
#include "weft/operators/movement.h"
#include "weft/operators/registry.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

// Freeing a node frees its inputs, so a long chain would overflow the stack if that were recursion.
void release(const Node* node) {
  thread_local std::vector<const Node*>* pending = nullptr;
  if (pending != nullptr) return pending->push_back(node);
  std::vector<const Node*> nodes = {node};
  pending = &nodes;
  while (!nodes.empty()) {
    const Node* next = nodes.back();
    nodes.pop_back();
    delete next;
  }
  pending = nullptr;
}

std::atomic<uint64_t> nodes_made = 0;

Node::Result result_for(const SymbolicType& type) { return result_with(type.dtype, type.shape, type.shape); }

const Node::Result& result_of(const Value& value) {
  if (!value.defined()) fail("a graph Value is used before it is given a value");
  return value.node()->results.at(value.index());
}

std::string joined(const std::vector<std::string>& parts) { return "(" + listed(parts) + ")"; }

[[noreturn]] void refuse_inputs(const Node& node, const SourceLocation& where) {
  std::vector<std::string> wanted;
  std::vector<std::string> given;
  for (const Tensor& each : node.op->inputs()) {
    wanted.push_back(to_string(TensorSpec{each.name(), each.dtype(), each.shape()}));
  }
  for (const Value& each : node.inputs) given.push_back(type_text(each));
  fail_at(where, "operator '{}' takes {}, but was given {}", node.op->name(), joined(wanted), joined(given));
}

// The greatest that `extent` of an operator can be, where the inputs give its sizes these values.
std::optional<Dim> greatest_of(const Dim& extent, const ir::Substitution& values,
                               const ir::Substitution& greatest) {
  if (extent->op == Op::size) return greatest.at(extent);
  ir::Substitution ranges = values;
  std::vector<Axis> axes;
  for (const Dim& size : sizes_in({extent})) {
    if (!is_from_data(values.at(size))) continue;
    const Expr& most = greatest.at(size);
    if (is_from_data(most) || most.as_integer() >= max_elements) return std::nullopt;
    ranges[size] = axes.emplace_back(size->name, Dim(most + 1));
  }
  const Facts facts = Facts().with_axes(axes);
  const Expr ranging = ir::substitute(extent, ranges);
  if (sizes_in({ranging}).empty() &&
      std::ranges::all_of(axes, [](const Axis& axis) { return axis.extent().as_integer().has_value(); })) {
    const int64_t most = std::max<int64_t>(facts.range(ranging).high, 0);
    return most < max_elements ? std::optional<Dim>(most) : std::nullopt;
  }
  const Expr most = facts.bounds(ranging, Facts()).high;
  return most.defined() ? std::optional<Dim>(Facts().simplify(max(most, 0))) : std::nullopt;
}

Dim bound_or(const std::optional<Dim>& most, const Dim& extent) {
  return most && !is_from_data(*most) ? *most : extent;
}

// Plans are made for a count that is usual, unless the bound is less.
SizeTraits traits_below(const Dim& most) {
  const int64_t likely = likely_extent(most);
  return {.likely = likely < likely_extent(Dim("usual")) ? static_cast<int32_t>(likely) : 0};
}

NodePtr finish_call(Node node, const SourceLocation& where) {
  const std::vector<Tensor>& wanted = node.op->inputs();
  if (wanted.size() != node.inputs.size()) refuse_inputs(node, where);
  std::vector<Dim> given;
  std::vector<Dim> given_greatest;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Value& input = node.inputs[i];
    if (wanted[i].dtype() != input.dtype() || wanted[i].rank() != input.rank()) refuse_inputs(node, where);
    std::ranges::copy(input.extents(), std::back_inserter(given));
    std::ranges::copy(input.greatest_extents(), std::back_inserter(given_greatest));
  }
  const std::vector<Dim> declared = extents_of(wanted);
  const ir::Substitution values = bind_sizes(declared, given);
  for (const Dim& size : node.op->size_dims()) {
    if (node.sizes.emplace_back(values.at(size)).as_integer().value_or(0) < 0) refuse_inputs(node, where);
  }
  for (size_t i = 0; i < declared.size(); ++i) {
    const Dim extent = with_sizes(declared[i], values);
    if (ir::same(extent, given[i])) continue;
    if (extent.as_integer() && given[i].as_integer()) refuse_inputs(node, where);
    node.equalities.emplace_back(given[i], extent);
  }
  for (const Tensor& output : node.op->outputs()) {
    const std::vector<Dim> extents = with_sizes(output.shape(), values);
    std::vector<Dim> greatest = extents;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (!is_from_data(extents[axis])) continue;
      greatest[axis] = bound_or(greatest_of(output.dim(axis), values, bind_sizes(declared, given_greatest)),
                                extents[axis]);
    }
    node.results.push_back(result_with(output.dtype(), extents, greatest));
  }
  node.known_at_load =
      std::ranges::all_of(node.inputs, [](const Value& input) { return input.node()->known_at_load; });
  return finish(std::move(node));
}

NodePtr trim_first_axis(const Value& buffer, const Value& count, const std::string& name,
                        const SourceLocation& where) {
  if (buffer.rank() == 0 || count.dtype() != i32 || volume(count.extents()).as_integer() != 1) {
    fail_at(where, "the trim '{}' takes a tensor with an axis and one i32, but was given {} and {}", name,
            type_text(buffer), type_text(count));
  }
  Node::Result result = result_of(buffer);
  result.extents[0] = data_size(name, traits_below(result.greatest_extents[0]));
  result.greatest_extents[0] = bound_or(result.greatest_extents[0], result.extents[0]);
  return finish({.kind = NodeKind::trim,
                 .name = name,
                 .inputs = {buffer, count},
                 .results = {result},
                 .own_sizes = {result.extents[0]}});
}

}  // namespace

uint64_t latest_serial() { return nodes_made; }

NodePtr finish(Node node) {
  node.serial = ++nodes_made;
  return {new Node(std::move(node)), release};
}

Node::Result result_with(DType dtype, std::vector<Dim> extents, std::vector<Dim> greatest) {
  double elements = 1;
  for (const Dim& most : greatest)
    elements *= std::max(static_cast<double>(most.as_integer().value_or(1)), 1.0);
  if (elements > max_elements) greatest = extents;
  static_cast<void>(volume(greatest));
  const SymbolicType widest(dtype, greatest);
  return {dtype, std::move(extents), std::move(greatest),
          widest.is_fixed() ? std::optional(widest.fixed()) : std::nullopt};
}

Dim data_size(const std::string& name, const SizeTraits& traits) {
  return ir::make({.op = Op::size, .name = name, .traits = traits, .is_from_data = true});
}

Value parameter(std::string name, const Node::Result& type) {
  return Value(
      finish({.kind = NodeKind::input, .name = std::move(name), .results = {type}, .is_parameter = true}));
}

bool Node::is(std::string_view operator_kind) const {
  return op && op->kind() == operator_kind && is_true_to_its_kind(*op);
}

Value Value::input(std::string name, const SymbolicType& type) {
  // A value's own type, as another graph's input, keeps its sizes' names but not what they stood for.
  std::vector<Dim> shape;
  for (const Dim& extent : type.shape) {
    shape.emplace_back(Facts().simplify(ir::rewrite(extent, [](const Expr& node) {
      return node->op == Op::size ? Dim(node->name, node->traits) : node;
    })));
  }
  return Value(finish(
      {.kind = NodeKind::input, .name = std::move(name), .results = {result_for({type.dtype, shape})}}));
}

Value state_input(const std::string& name, const SymbolicType& type, size_t axis) {
  Node node = *Value::input(name, type).node();
  node.state_axis = axis;
  return Value(finish(std::move(node)));
}

Value size_carrier(const Dim& extent, SourceLocation where) {
  if (is_from_data(extent))
    fail_at(where, "{} depends on data, so only a value that has it can carry it", to_string(extent));
  return carrier_from(Dim(spelled_out(extent)), {});
}

Value carrier_from(const Dim& extent, const std::vector<Value>& sources) {
  ir::Substitution values, greatest;
  for (const Dim& size : sizes_in({extent})) values[size] = greatest[size] = size;
  for (const Value& source : sources) {
    for (size_t axis = 0; axis < source.rank(); ++axis)
      greatest[source.extents()[axis]] = source.greatest_extents()[axis];
  }
  const Dim most = is_from_data(extent) ? bound_or(greatest_of(extent, values, greatest), extent) : extent;
  return Value(finish({.kind = NodeKind::size,
                       .name = to_string(extent),
                       .inputs = sources,
                       .results = {result_with(boolean, {extent, Dim(0)}, {most, Dim(0)})}}));
}

Value read_size(const Value& count, const std::string& name, const std::optional<Dim>& most,
                SourceLocation where) {
  if ((count.dtype() != i32 && count.dtype() != i64) || volume(count.extents()).as_integer() != 1)
    fail_at(where, "the size '{}' is read from one i32 or i64, unlike {}", name, type_text(count));
  const Dim size = data_size(name, most ? traits_below(*most) : SizeTraits());
  const Dim greatest = bound_or(most ? std::optional<Dim>(spelled_out(*most)) : std::nullopt, size);
  return Value(finish({.kind = NodeKind::read_size,
                       .name = name,
                       .inputs = {count},
                       .results = {result_with(boolean, {size, Dim(0)}, {greatest, Dim(0)})},
                       .own_sizes = {size}}));
}

Value counter(std::string name) {
  return Value(
      finish({.kind = NodeKind::counter, .name = std::move(name), .results = {result_for({i64, {}})}}));
}

Value Value::constant(Buffer data, std::string name) {
  const Node::Result result = result_for(data.type());
  return Value(finish({.kind = NodeKind::constant,
                       .name = std::move(name),
                       .results = {result},
                       .known_at_load = true,
                       .data = std::move(data)}));
}

SymbolicType Value::type() const {
  std::vector<Dim> shape = extents();
  for (Dim& extent : shape) extent = named(extent);
  return {dtype(), std::move(shape)};
}

DType Value::dtype() const { return result_of(*this).dtype; }

const TensorType& Value::bound() const {
  const std::optional<TensorType>& bound = result_of(*this).bound;
  if (!bound) fail("a constant shape is needed here, but {} has a size that varies", type_text(*this));
  return *bound;
}

const std::vector<Dim>& Value::greatest_extents() const { return result_of(*this).greatest_extents; }

const std::vector<Dim>& Value::extents() const { return result_of(*this).extents; }

Values::operator Value() const {
  if (size() != 1) fail("one value is wanted here, but the node has {} results; pick one with []", size());
  return front();
}

std::string type_text(const Value& value) { return to_string(value.dtype()) + to_string(value.extents()); }

Values call(const Operator& op, const std::vector<Value>& inputs, std::string name, SourceLocation where) {
  if (name.empty()) name = op.name();
  return results_of(
      finish_call({.kind = NodeKind::call, .name = std::move(name), .inputs = inputs, .op = op}, where));
}

Values call(const Operator& op, const std::vector<Value>& inputs, const std::vector<TensorType>& declared,
            std::string name, SourceLocation where) {
  Values results = call(op, inputs, std::move(name), where);
  if (!std::ranges::equal(results, declared, {}, &Value::bound)) {
    std::vector<std::string> wanted;
    std::vector<std::string> actual;
    for (const TensorType& type : declared) wanted.push_back(to_string(type));
    for (const Value& result : results) actual.push_back(type_text(result));
    fail_at(where, "node '{}' declares the outputs {}, but operator '{}' gives {}", results[0].node()->name,
            joined(wanted), op.name(), joined(actual));
  }
  return results;
}

Value call_fused(const Operator& whole, Fusion fusion, const std::vector<Value>& inputs, std::string name) {
  return Value(finish_call({.kind = NodeKind::call,
                            .name = std::move(name),
                            .inputs = inputs,
                            .op = whole,
                            .fusion = std::move(fusion)},
                           {}));
}

Value trim(const Value& buffer, const Value& count, const std::string& name, int64_t axis,
           SourceLocation where) {
  const size_t along = axis == 0 ? 0 : resolve_axis(axis, buffer.rank());
  if (along == 0) return Value(trim_first_axis(buffer, count, name, where));
  std::vector<int64_t> order(buffer.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[0], order[along]);
  const auto swapped = [&](const Value& x) -> Value {
    return call(ops::transpose(x.type(), order), {x}, name);
  };
  return swapped(Value(trim_first_axis(swapped(buffer), count, name, where)));
}

Values results_of(const NodePtr& node) {
  Values results;
  for (size_t i = 0; i < node->results.size(); ++i) results.emplace_back(node, i);
  return results;
}

NodePtr with_inputs(const NodePtr& node, const std::vector<Value>& inputs) {
  if (inputs == node->inputs) return node;
  if (!node->op) {
    const auto is_alike = [](const Value& a, const Value& b) {
      return a.dtype() == b.dtype() && a.rank() == b.rank();
    };
    if (!std::ranges::equal(inputs, node->inputs, is_alike)) {
      fail("node '{}' takes ({}), not ({})", node->name, listed(node->inputs, type_text),
           listed(inputs, type_text));
    }
    if (node->kind == NodeKind::trim) return trim_first_axis(inputs[0], inputs[1], node->name, {});
    Node copy = *node;
    copy.inputs = inputs;
    return finish(std::move(copy));
  }
  return finish_call(
      {.kind = NodeKind::call, .name = node->name, .inputs = inputs, .op = node->op, .fusion = node->fusion},
      {});
}

}  // namespace weft
