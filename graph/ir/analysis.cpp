// Walks graphs, and evaluates small constants.

#include "weft/graph/analysis.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include "weft/dsl/facts.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/stage.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// About what the interpreter does in the time that compiling a small kernel takes.
constexpr double small_work = 65536;

double elements(const Value& value) { return static_cast<double>(likely_elements(value)); }

}  // namespace

std::vector<NodePtr> ancestors(const std::vector<Value>& roots,
                               const std::function<bool(const NodePtr&)>& known) {
  std::vector<NodePtr> ordered;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<NodePtr, size_t>> path;  // Each node with the input to visit next.
  const auto enter = [&](const NodePtr& node) {
    if (seen.insert(node.get()).second && !known(node)) path.emplace_back(node, 0);
  };
  for (const Value& root : roots) {
    enter(root.node());
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next < node->inputs.size()) {
        enter(node->inputs[next++].node());
      } else {
        ordered.push_back(node);
        path.pop_back();
      }
    }
  }
  return ordered;
}

bool moves_nothing(const std::vector<Dim>& shape, const std::vector<int64_t>& order) {
  std::vector<int64_t> long_axes = order;
  std::erase_if(long_axes, [&](int64_t axis) { return shape[axis].as_integer() == 1; });
  return std::ranges::is_sorted(long_axes);
}

bool is_alias(const Node& node) {
  return node.kind == NodeKind::trim || node.is("reshape") ||
         (node.is("transpose") &&
          moves_nothing(node.inputs[0].extents(), node.op->attributes().integers("order")));
}

Value without_reshapes(Value value) {
  while (value.node()->op && is_alias(*value.node())) value = Value(value.node()->inputs[0]);
  return value;
}

Value half_source(const Value& value) {
  const Node& node = *value.node();
  return node.is("cast") && value.dtype() == f32 && is_half(node.inputs[0].dtype()) ? node.inputs[0]
                                                                                    : Value();
}

bool is_declarative(const Operator& op) {
  return std::ranges::all_of(op.stages(),
                             [](const StagePtr& stage) { return stage->kind == StageKind::compute; });
}

std::optional<std::vector<Buffer>> interpret_if_small(const Node& node, const std::vector<Buffer>& inputs) {
  if (is_alias(node)) return std::vector<Buffer>{inputs[0].reshaped(likely_shape(node.results[0].extents))};
  if (arithmetic(node) > small_work) return std::nullopt;
  try {
    return interpret(*node.op, inputs);
  } catch (const Error& error) {
    fail("node '{}': {}", node.name, error.what());
  }
}

std::optional<Buffer> known_buffer(const Value& value) {
  if (!value.node()->known_at_load) return std::nullopt;
  // Without a limit, asking at each node of a long chain would take quadratic time.
  constexpr size_t most_nodes_searched = 64;
  size_t searched = 0;
  const std::vector<NodePtr> nodes =
      ancestors({value}, [&](const NodePtr&) { return ++searched > most_nodes_searched; });
  if (searched > most_nodes_searched) return std::nullopt;
  std::map<Value, Buffer> known;
  for (const NodePtr& node : nodes) {
    std::vector<Buffer> inputs;
    for (const Value& input : node->inputs) inputs.push_back(known.at(input));
    const auto results = node->data ? std::vector<Buffer>{*node->data} : interpret_if_small(*node, inputs);
    if (!results) return std::nullopt;
    for (size_t i = 0; i < results->size(); ++i) known.emplace(Value(node, i), (*results)[i]);
  }
  return known.at(value);
}

std::optional<Expr> scalar_value(const Value& value) {
  const std::optional<Buffer> known = elements(value) == 1 ? known_buffer(value) : std::nullopt;
  return known ? std::optional(element_of(*known, 0)) : std::nullopt;
}

Expr element_of(const Buffer& buffer, size_t position) {
  return visit_dtype(buffer.dtype(),
                     [&]<class T>(T) { return cast(buffer.dtype(), +buffer.values<T>()[position]); });
}

std::optional<Magnitudes> magnitudes_of(const Value& value) {
  const std::optional<Buffer> known = known_buffer(value);
  if (!known) return std::nullopt;
  Magnitudes result;
  visit_dtype(known->dtype(), [&]<class T>(T) {
    for (const T element : known->values<T>()) {
      const double magnitude = std::isnan(element) ? INFINITY : std::abs(static_cast<double>(element));
      result.greatest = std::max(result.greatest, magnitude);
      if (magnitude > 0) result.least = std::min(result.least, magnitude);
    }
  });
  return result;
}

bool varies_only_along(const Value& values, size_t axis, const Value& whole) {
  if (values.rank() > whole.rank()) return false;
  for (size_t i = 0; i < values.rank(); ++i) {
    const size_t place = whole.rank() - values.rank() + i;
    const Dim& extent = values.extents()[i];
    if (extent.as_integer() != 1 && (place != axis || !ir::same(extent, whole.extents()[place])))
      return false;
  }
  return true;
}

}  // namespace weft
