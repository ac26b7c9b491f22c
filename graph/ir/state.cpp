// Moves a graph's state to the end of its inputs and outputs, and stores each cache with its growing axis
// first.

#include "weft/graph/state.h"

#include <algorithm>
#include <numeric>

#include "ir/node.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/script.h"
#include "weft/dsl/sizes.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/scripting.h"
#include "weft/operators/movement.h"
#include "weft/operators/scatter.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

/// One state, and the nodes that make it grow, if any do.
struct Kept {
  Value input;
  Output output;
  NodePtr concat = {}, write = {};
  size_t axis = 0;

  /// The transpose to its stored form.
  [[nodiscard]] std::vector<int64_t> order() const {
    std::vector<int64_t> axes(input.rank());
    std::iota(axes.begin(), axes.end(), 0);
    if (axis > 0)
      std::rotate(axes.begin(), axes.begin() + static_cast<ptrdiff_t>(axis),
                  axes.begin() + static_cast<ptrdiff_t>(axis) + 1);
    return axes;
  }
};

// The name of the input that `output` becomes.
std::optional<std::string> input_for(const std::string& output, const StatePair& pair) {
  const size_t star = pair.output.find('*');
  const size_t place = pair.input.find('*');
  if (output == pair.output && (star == std::string::npos || place == std::string::npos)) return pair.input;
  if (star == std::string::npos || place == std::string::npos) return std::nullopt;
  const std::string ending = pair.output.substr(star + 1);
  if (output.size() < star + ending.size() || !output.starts_with(pair.output.substr(0, star)) ||
      !output.ends_with(ending))
    return std::nullopt;
  return std::string(pair.input).replace(place, 1, output.substr(star, output.size() - star - ending.size()));
}

Kept kept_as(const Value& input, const Output& output) {
  const auto may_equal = [](const Dim& wanted, const Dim& given) {
    return !wanted.as_integer() || wanted.as_integer() == given.as_integer();
  };
  if (input.dtype() != output.value.dtype() ||
      !std::ranges::equal(input.extents(), output.value.extents(), may_equal)) {
    fail("the output '{}' is {}, so it cannot be kept as the input '{}', which is {}", output.name,
         type_text(output.value), input.node()->name, type_text(input));
  }
  Kept kept{input, output};
  const NodePtr& last = output.value.node();
  const NodePtr& grown = last->is("write_rows") ? last->inputs[0].node() : last;
  if (!grown->is("concat") || grown->inputs.size() < 2 || grown->inputs[0] != input ||
      std::ranges::any_of(grown->results[0].extents, is_from_data)) {
    return kept;
  }
  return {input, output, grown, grown == last ? nullptr : last,
          static_cast<size_t>(grown->op->attributes().integer("axis", 0))};
}

std::vector<Kept> find_state(const Graph& graph, const std::vector<StatePair>& pairs) {
  std::vector<std::string> inputs, outputs;
  for (const Value& input : graph.inputs()) {
    if (input.node()->state_axis) fail("the graph has state already; declare all of it in one call");
    inputs.push_back(input.node()->name);
  }
  for (const Output& output : graph.outputs()) outputs.push_back(output.name);
  std::vector<Kept> all;
  for (const StatePair& pair : pairs) {
    const size_t before = all.size();
    for (const Output& output : graph.outputs()) {
      const std::optional<std::string> name = input_for(output.name, pair);
      if (!name) continue;
      const auto found = std::ranges::find(inputs, *name);
      if (found == inputs.end())
        fail("there is no input '{}' to keep '{}' as.{} The inputs are {}", *name, output.name,
             suggestion(*name, inputs), quoted_list(inputs));
      const Value& input = graph.inputs()[found - inputs.begin()];
      if (contains(all, input, &Kept::input)) fail("two outputs are to be kept as the input '{}'", *name);
      all.push_back(kept_as(input, output));
    }
    if (all.size() == before)
      fail("there is no output '{}' to keep.{} The outputs are {}", pair.output,
           suggestion(pair.output, outputs), quoted_list(outputs));
  }
  return all;
}

// A size that only the state's inputs have would start at 0. Where the outputs have a constant for it, it is
// that.
ir::Substitution sizes_settled_by(const std::vector<Kept>& states, const Graph& graph) {
  ir::Substitution settled;
  for (const Kept& kept : states) {
    for (size_t axis = 0; axis < kept.input.rank(); ++axis) {
      const Dim &given = kept.input.extents()[axis], &next = kept.output.value.extents()[axis];
      if (given->op == Op::size && next.as_integer()) settled.emplace(given, next);
    }
  }
  for (const NodePtr& node : graph.nodes()) {
    if (node->kind == NodeKind::size ||
        (node->kind == NodeKind::input && !contains(states, Value(node), &Kept::input))) {
      const std::vector<Dim>& extents = node->results[0].extents;
      for (const Dim& size : sizes_in({extents.begin(), extents.end()})) settled.erase(size);
    }
  }
  return settled;
}

// The concat or the write of `kept`, on `inputs`, done in the stored form.
Value in_stored_form(const Kept& kept, const Node& node, const std::vector<Value>& inputs) {
  const std::vector<int64_t> order = kept.order();
  const auto stored = [&](const Value& value) { return transposed(value, order, node.name); };
  const Value past = stored(inputs[0]);
  if (&node == kept.concat.get()) {
    const std::vector<Value> rest(inputs.begin() + 1, inputs.end());
    const Value rows =
        stored(rest.size() == 1
                   ? rest[0]
                   : call(ops::concat(types_of(rest), static_cast<int64_t>(kept.axis)), rest, node.name)[0]);
    return transposed(call(append_rows(past.type(), rows.type().shape[0]), {past, rows}, node.name),
                      inverse(order), node.name);
  }
  const Attributes& given = node.op->attributes();
  const auto moved = [&](const char* axis) { return inverse(order)[given.integer(axis, 0)]; };
  const Operator write =
      ops::write_rows(past.type(), inputs[2].type().shape[given.integer("axis", 0)], moved("axis"),
                      moved("batch_axis"), static_cast<ops::CacheWrite>(given.integer("mode", 0)));
  return transposed(call(write, {past, inputs[1], stored(inputs[2])}, node.name), inverse(order), node.name);
}

}  // namespace

Operator append_rows(const SymbolicType& past, const Dim& count) {
  const Tensor x = ops::declare("x", past);
  const Tensor rows = input("rows", past.dtype, ops::with_entry(past.shape, 0, count));
  const Tensor result = script("append", [&](Script& s) {
    const Array y =
        s.output("y", past.dtype, ops::with_entry(past.shape, 0, Facts().simplify(past.shape[0] + count)));
    ops::Nest{x.shape(), "old"}.run(s, [&](const ops::Indices& at) { y(at) = x(at); });
    ops::Nest{rows.shape(), "new"}.run(
        s, [&](const ops::Indices& at) { y(ops::with_entry(at, 0, past.shape[0] + at[0])) = rows(at); });
    return y;
  });
  return ops::define("append", {x, rows}, result);
}

Graph with_state(const Graph& graph, const std::vector<StatePair>& pairs) {
  const std::vector<Kept> states = find_state(graph, pairs);
  const ir::Substitution settled = sizes_settled_by(states, graph);
  std::vector<Value> inputs = graph.inputs();
  std::vector<Output> outputs = graph.outputs();
  std::map<Value, Value> renewed;
  std::map<NodePtr, const Kept*> growing;
  for (const Kept& kept : states) {
    std::vector<Dim> shape;
    for (const int64_t axis : kept.order()) shape.push_back(with_sizes(kept.input.extents()[axis], settled));
    const std::string& name = kept.input.node()->name;
    std::erase(inputs, kept.input);
    inputs.push_back(state_input(name, {kept.input.dtype(), shape}, kept.axis));
    renewed.emplace(kept.input, transposed(inputs.back(), inverse(kept.order()), name));
    growing.insert({{kept.concat, &kept}, {kept.write, &kept}});
    std::erase_if(outputs, [&](const Output& output) { return output.name == kept.output.name; });
  }
  for (const NodePtr& node : graph.nodes()) {
    std::vector<Value> operands;
    for (const Value& input : node->inputs) operands.push_back(renewed.at(input));
    const Values results = growing.contains(node) ? Values(in_stored_form(*growing.at(node), *node, operands))
                                                  : results_of(with_inputs(node, operands));
    for (size_t i = 0; i < results.size(); ++i) renewed.emplace(Value(node, i), results[i]);
  }
  for (Output& output : outputs) output.value = renewed.at(output.value);
  for (const Kept& kept : states)
    outputs.push_back(
        {kept.output.name, transposed(renewed.at(kept.output.value), kept.order(), kept.output.name)});
  std::vector<Requirement> requirements = all_requirements(graph);
  for (Requirement& each : requirements) each.condition = ir::substitute(each.condition, settled);
  return Graph(inputs, outputs, SourceLocation()).with_requirements(requirements);
}

}  // namespace weft
