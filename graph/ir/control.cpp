// Makes branches and loops: closes their bodies over what they use, and finds which extents vary.

#include <algorithm>
#include <map>
#include <set>

#include "ir/node.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/graph/analysis.h"
#include "weft/graph/bodies.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/movement.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using SizeSet = std::set<Expr, ir::Before>;

Value one_element(const Value& value, DType type, const char* role, const ControlNames& names) {
  if (value.dtype() != type || volume(value.extents()).as_integer().value_or(1) != 1) {
    fail_at(names.where, "the {} of '{}' must be one {}, but is {}", role, names.node, to_string(type),
            type_text(value));
  }
  return reshaped(value, {}, names.node);
}

/// Sorts the nodes that some results need into those of the bodies and those around them.
class Closure {
 public:
  Closure(uint64_t mark, const std::vector<Sketch>& sketches) : mark_(mark) {
    std::vector<Expr> mentioned;
    for (const Sketch& sketch : sketches) {
      for (const NodePtr& node : inner_nodes(sketch)) {
        own_sizes_.insert(node->own_sizes.begin(), node->own_sizes.end());
        for (const Value& input : node->inputs) capture(input);
        if (node->kind == NodeKind::size) mentioned.push_back(node->results[0].extents[0]);
      }
      for (const Value& result : sketch.results) capture(result);
      for (const Requirement& each : sketch.requirements) mentioned.push_back(each.condition);
    }
    for (const Value& value : captures_) std::ranges::copy(value.extents(), std::back_inserter(mentioned));
    // A body keeps the sizes that it was made with, so no pass around it may do away with one.
    const std::vector<Value> values = captures_;
    for (const Dim& size : sizes_in(mentioned)) {
      if (!size->is_from_data) add_capture(size_carrier(size));
      for (const Value& source : size_sources(size, values)) capture(source);
    }
  }

  [[nodiscard]] const std::vector<Value>& captures() const { return captures_; }

  [[nodiscard]] bool is_outer(const Dim& extent) const {
    return !ir::contains(extent, [&](const Expr& node) { return own_sizes_.contains(node); });
  }

  /// The graph takes `parameters`, and then the captures. The concats in `appends` grow their first input.
  [[nodiscard]] Graph close(const Sketch& sketch, std::vector<Value> parameters,
                            const std::set<NodePtr>& appends = {}) const {
    std::map<Value, Value> renewed;
    for (const Value& value : captures_) {
      const std::string name = fmt::format("{} #{}", value.node()->name, parameters.size());
      renewed.emplace(value, parameters.emplace_back(parameter(name, value.node()->results[value.index()])));
    }
    const auto renew = [&](const Value& value) {
      return renewed.contains(value) ? renewed.at(value) : value;
    };
    std::vector<Requirement> requirements = sketch.requirements;
    for (const NodePtr& node : inner_nodes(sketch)) {
      std::vector<Value> inputs = node->inputs;
      std::ranges::transform(inputs, inputs.begin(), renew);
      if (appends.contains(node)) std::ranges::copy(requirements_of(*node), std::back_inserter(requirements));
      const Values results =
          appends.contains(node) ? Values(appended(*node, inputs)) : results_of(with_inputs(node, inputs));
      for (size_t i = 0; i < results.size(); ++i) renewed.emplace(Value(node, i), results[i]);
    }
    std::vector<Output> outputs;
    for (const Value& result : sketch.results)
      outputs.push_back({std::to_string(outputs.size()), renew(result)});
    return Graph(parameters, outputs, SourceLocation()).with_requirements(requirements);
  }

 private:
  // What is known at load is named by the body itself, so that it is folded and packed as anywhere else.
  [[nodiscard]] std::vector<NodePtr> inner_nodes(const Sketch& sketch) const {
    return ancestors(sketch.results,
                     [&](const NodePtr& node) { return node->serial <= mark_ || node->known_at_load; });
  }

  void capture(const Value& value) {
    if (value.node()->serial <= mark_ && !value.node()->known_at_load) add_capture(value);
  }

  void add_capture(const Value& value) {
    if (captured_.insert(value).second) captures_.push_back(value);
  }

  static Value appended(const Node& concat, const std::vector<Value>& inputs) {
    const auto flat = [&](const Value& value) {
      return reshaped(value, {volume(value.extents())}, concat.name);
    };
    const Value past = flat(inputs[0]), rows = flat(inputs[1]);
    return reshaped(call(append_rows(past.type(), rows.type().shape[0]), {past, rows}, concat.name),
                    concat.results[0].extents, concat.name);
  }

  uint64_t mark_;
  std::vector<Value> captures_;
  std::set<Value> captured_;
  SizeSet own_sizes_;
};

Dim new_size(const ControlNames& names, size_t result, size_t axis) {
  return data_size(fmt::format("{}.{}.{}", names.sizes, result, axis));
}

Node::Result either_result(const Value& a, const Value& b, const Closure& closure, const ControlNames& names,
                           Node& node) {
  if (a.dtype() != b.dtype() || a.rank() != b.rank()) {
    fail_at(names.where, "result {} of '{}' is {} in one branch, but {} in the other", node.results.size(),
            names.node, type_text(a), type_text(b));
  }
  std::vector<Dim> extents = a.extents(), greatest = a.greatest_extents();
  for (size_t axis = 0; axis < a.rank(); ++axis) {
    if (ir::same(extents[axis], b.extents()[axis]) && closure.is_outer(extents[axis])) continue;
    extents[axis] = node.own_sizes.emplace_back(new_size(names, node.results.size(), axis));
    const Dim most = Facts().simplify(max(greatest[axis], b.greatest_extents()[axis]));
    greatest[axis] = is_from_data(most) ? extents[axis] : most;
  }
  return result_with(a.dtype(), extents, greatest);
}

// The concat that makes `next` of `carried` and more, if its result starts with the memory of `carried`.
NodePtr growth_of(const Value& carried, const Value& next) {
  const NodePtr node = without_reshapes(next).node();
  if (!node->is("concat") || node->inputs.size() != 2 || without_reshapes(node->inputs[0]) != carried)
    return nullptr;
  const std::vector<Dim>& extents = node->results[0].extents;
  const auto axis = extents.begin() + node->op->attributes().integer("axis", 0);
  return volume({extents.begin(), axis}).as_integer() == 1 ? node : nullptr;
}

// Gives a name to each extent of `types` that an iteration changes. False if there is no new one.
bool widen(std::vector<Node::Result>& types, const Values& results, const ControlNames& names, Node& node) {
  if (results.size() <= types.size()) {
    fail_at(names.where, "the loop '{}' carries {} values, but an iteration gives {}", names.node,
            types.size(), results.size() - 1);
  }
  const size_t before = node.own_sizes.size();
  for (size_t i = 0; i < types.size(); ++i) {
    Node::Result& type = types[i];
    const Value& next = results[i + 1];
    if (next.dtype() != type.dtype || next.rank() != type.extents.size()) {
      fail_at(names.where, "value {} that the loop '{}' carries is {}, but an iteration makes it {}", i,
              names.node, type_text(node.inputs[i + 2]), type_text(next));
    }
    for (size_t axis = 0; axis < next.rank(); ++axis) {
      const Dim size = new_size(names, i, axis);
      if (ir::same(type.extents[axis], size) || Facts().proves(type.extents[axis] == next.extents()[axis]))
        continue;
      type.extents[axis] = type.greatest_extents[axis] = node.own_sizes.emplace_back(size);
      type.bound.reset();
    }
  }
  return node.own_sizes.size() > before;
}

}  // namespace

Values branch_of(const Value& condition, uint64_t mark, const Sketch& then, const Sketch& otherwise,
                 const ControlNames& names) {
  const Values& a = then.results.empty() ? otherwise.results : then.results;
  const Values& b = otherwise.results.empty() ? then.results : otherwise.results;
  if (a.size() != b.size() || a.empty())
    fail_at(names.where, "the branches of '{}' give {} and {} results", names.node, a.size(), b.size());
  const Closure closure(mark, {then, otherwise});
  Node node{.kind = NodeKind::branch, .name = names.node, .inputs = closure.captures()};
  node.inputs.insert(node.inputs.begin(), one_element(condition, boolean, "condition", names));
  for (size_t i = 0; i < a.size(); ++i)
    node.results.push_back(either_result(a[i], b[i], closure, names, node));
  node.bodies = {closure.close(then, {}), closure.close(otherwise, {})};
  return results_of(finish(std::move(node)));
}

Values loop_of(const LoopBounds& bounds, const Values& initial,
               const std::function<Sketch(const Value& number, const Values& carried)>& body,
               const ControlNames& names) {
  Node node{.kind = NodeKind::loop, .name = names.node, .carried_count = initial.size()};
  node.inputs = {bounds.trips.defined() ? one_element(bounds.trips, i64, "trip count", names)
                                        : Value::constant(Buffer::of<int64_t>({}, {INT64_MAX})),
                 bounds.condition.defined() ? one_element(bounds.condition, boolean, "condition", names)
                                            : Value::constant(Buffer::of<bool>({}, {true}))};
  for (const Value& value : initial) {
    node.inputs.push_back(value);
    node.results.push_back(value.node()->results[value.index()]);
  }
  uint64_t mark = 0;
  Values parameters;
  Sketch sketch;
  do {
    mark = latest_serial();
    parameters = parameter("number", result_with(i64, {}, {}));
    for (const Node::Result& type : node.results)
      parameters.push_back(parameter(fmt::format("carried #{}", parameters.size()), type));
    sketch = body(parameters[0], std::vector(parameters.begin() + 1, parameters.end()));
  } while (widen(node.results, sketch.results, names, node));
  sketch.results[0] = one_element(sketch.results[0], boolean, "condition", names);

  std::set<NodePtr> appends;
  for (size_t i = 1; i < parameters.size(); ++i) appends.insert(growth_of(parameters[i], sketch.results[i]));
  const Closure closure(mark, {sketch});
  const auto is_carried = [own = node.own_sizes](const Expr& size) {
    return std::ranges::any_of(own, [&](const Dim& each) { return ir::same(each, size); });
  };
  const Dim rounds = node.own_sizes.emplace_back(data_size(names.sizes + ".trips"));
  const std::optional<Expr> trips = scalar_value(node.inputs[0]);
  const bool is_bounded = trips && (*trips)->integer <= max_loop_rounds;
  const auto is_true = [](const Value& flag) { return scalar_value(flag).value_or(false).as_integer() == 1; };
  const bool is_counted = is_bounded && is_true(node.inputs[1]) && is_true(sketch.results[0]);
  for (const Value& scanned : std::span(sketch.results).subspan(parameters.size())) {
    std::vector<Dim> greatest = {is_bounded ? Dim(std::max<int64_t>((*trips)->integer, 0)) : rounds};
    std::vector<Dim> extents = {is_counted ? greatest[0] : rounds};
    for (size_t axis = 0; axis < scanned.rank(); ++axis) {
      const Dim &extent = scanned.extents()[axis], &most = scanned.greatest_extents()[axis];
      const bool is_outer = closure.is_outer(extent) && !ir::contains(extent, is_carried);
      extents.push_back(
          is_outer ? extent : node.own_sizes.emplace_back(new_size(names, node.results.size(), axis + 1)));
      greatest.push_back(is_from_data(most) ? extents.back() : most);
    }
    node.results.push_back(result_with(scanned.dtype(), extents, greatest));
  }
  if (node.results.empty()) fail_at(names.where, "the loop '{}' has no results", names.node);
  std::ranges::copy(closure.captures(), std::back_inserter(node.inputs));
  node.bodies = {closure.close(sketch, parameters, appends)};
  return results_of(finish(std::move(node)));
}

Values branch(const Value& condition, const std::function<Values()>& then,
              const std::function<Values()>& otherwise, const std::string& name, SourceLocation where) {
  const uint64_t mark = latest_serial();
  const Values first = then(), second = otherwise();
  if (first.empty() || second.empty()) fail_at(where, "a branch of '{}' gives no results", name);
  return branch_of(condition, mark, {first}, {second}, {name, name, where});
}

Values loop(const LoopBounds& bounds, const Values& initial, const LoopBody& body, const std::string& name,
            SourceLocation where) {
  const auto sketched = [&](const Value& number, const Values& carried) {
    const auto [next, scanned, goes_on] = body(number, carried);
    if (next.size() != carried.size()) {
      fail_at(where, "the loop '{}' carries {} values, but an iteration gives {}", name, carried.size(),
              next.size());
    }
    Values results = goes_on.defined() ? goes_on : Value::constant(Buffer::of<bool>({}, {true}));
    results.insert(results.end(), next.begin(), next.end());
    results.insert(results.end(), scanned.begin(), scanned.end());
    return Sketch{results};
  };
  return loop_of(bounds, initial, sketched, {name, name, where});
}

NodePtr with_bodies(const NodePtr& node, const std::function<Graph(const Graph&)>& change) {
  if (node->bodies.empty()) return node;
  Node copy = *node;
  for (Graph& body : copy.bodies) body = change(body);
  return finish(std::move(copy));
}

std::vector<NodePtr> nodes_with_bodies(const Graph& graph) {
  std::vector<NodePtr> all;
  for (const NodePtr& node : graph.nodes()) {
    for (const Graph& body : node->bodies)
      std::ranges::copy(nodes_with_bodies(body), std::back_inserter(all));
    all.push_back(node);
  }
  return all;
}

}  // namespace weft
