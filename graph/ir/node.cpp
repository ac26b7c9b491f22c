// Makes nodes: checks their inputs, binds named sizes and infers the types of their results.

#include <algorithm>
#include <numeric>

#include "ir/node.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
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

NodePtr finish(Node node) { return {new Node(std::move(node)), release}; }

Node::Result fixed_result(const TensorType& type) {
  static_cast<void>(element_count(type.shape));
  return {type, to_dims(type.shape)};
}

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

// What the inputs of a call make of its operator's named sizes.
struct SizeBinding {
  ir::Substitution values;
  ir::Substitution ranges;  // An axis that runs over all that the size may be.
  std::vector<Axis> axes;

  [[nodiscard]] Dim value(const Dim& extent) const {
    return extent.as_integer() ? extent : Dim(Facts().simplify(ir::substitute(extent, values)));
  }

  [[nodiscard]] int64_t greatest(const Dim& extent) const {
    if (const std::optional<int64_t> known = value(extent).as_integer()) return *known;
    return std::max<int64_t>(Facts().with_axes(axes).range(ir::substitute(extent, ranges)).high, 0);
  }
};

SizeBinding bind_sizes(const Node& node, const SourceLocation& where) {
  const std::vector<Tensor>& wanted = node.op->inputs();
  if (wanted.size() != node.inputs.size()) refuse_inputs(node, where);
  SizeBinding sizes;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Value& given = node.inputs[i];
    if (wanted[i].dtype() != given.dtype() || wanted[i].rank() != given.rank()) refuse_inputs(node, where);
    for (size_t axis = 0; axis < given.rank(); ++axis) {
      const Dim& size = wanted[i].dim(axis);
      const Dim& extent = given.extents()[axis];
      if (size->op != Op::size || !sizes.values.emplace(size, extent).second) continue;
      sizes.axes.emplace_back(size->name, given.bound().shape[axis] + 1);
      sizes.ranges.emplace(size, extent.as_integer() ? Expr(extent) : sizes.axes.back());
    }
  }
  return sizes;
}

NodePtr finish_call(Node node, const SourceLocation& where) {
  const SizeBinding sizes = bind_sizes(node, where);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    for (size_t axis = 0; axis < node.inputs[i].rank(); ++axis) {
      const Dim wanted = sizes.value(node.op->inputs()[i].dim(axis));
      const Dim& given = node.inputs[i].extents()[axis];
      if (ir::same(wanted, given)) continue;
      if (wanted.as_integer() && given.as_integer()) refuse_inputs(node, where);
      node.equalities.emplace_back(given, wanted);
    }
  }
  for (const std::string& name : node.op->sizes()) node.sizes.push_back(sizes.values.at(Dim(name)));
  for (const Tensor& output : node.op->outputs()) {
    Node::Result& result = node.results.emplace_back(Node::Result{{output.dtype(), {}}, {}});
    for (const Dim& extent : output.shape()) {
      result.extents.push_back(sizes.value(extent));
      result.bound.shape.push_back(sizes.greatest(extent));
    }
    static_cast<void>(element_count(result.bound.shape));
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
  result.extents[0] = Dim(name);
  return finish({.kind = NodeKind::trim, .name = name, .inputs = {buffer, count}, .results = {result}});
}

}  // namespace

bool Node::is(std::string_view operator_kind) const {
  return op && op->kind() == operator_kind && is_true_to_its_kind(*op);
}

Value Value::input(std::string name, const TensorType& type) {
  return Value(finish({.kind = NodeKind::input, .name = std::move(name), .results = {fixed_result(type)}}));
}

Value Value::constant(Buffer data, std::string name) {
  const Node::Result result = fixed_result(data.type());
  return Value(finish({.kind = NodeKind::constant,
                       .name = std::move(name),
                       .results = {result},
                       .known_at_load = true,
                       .data = std::move(data)}));
}

SymbolicType Value::type() const {
  std::vector<Dim> shape = extents();
  // An operator binds a size only from an extent that is just that size, so arithmetic gets a name.
  for (Dim& extent : shape) {
    if (!extent.as_integer() && extent->op != Op::size) extent = Dim(fmt::format("n{:x}", extent->hash));
  }
  return {dtype(), std::move(shape)};
}

const TensorType& Value::bound() const { return result_of(*this).bound; }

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
  if (node->kind == NodeKind::trim && inputs.size() == 2) {
    return trim_first_axis(inputs[0], inputs[1], node->name, {});
  }
  if (!node->op) fail("node '{}' takes {} inputs, not {}", node->name, node->inputs.size(), inputs.size());
  return finish_call(
      {.kind = NodeKind::call, .name = node->name, .inputs = inputs, .op = node->op, .fusion = node->fusion},
      {});
}

}  // namespace weft
