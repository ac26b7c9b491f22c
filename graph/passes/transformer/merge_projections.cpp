// Makes one product of those that turn the same rows into queries, keys and values.

#include <algorithm>
#include <ranges>

#include "passes/passes.h"
#include "passes/transformer/views.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"
#include "weft/operators/matmul.h"
#include "weft/operators/movement.h"
#include "weft/operators/quantized.h"

namespace weft {
namespace {

constexpr size_t most_merged = 3;

/// A product with constants, perhaps with a bias and then a factor, whose columns are cut into heads.
struct Projection {
  NodePtr product;
  Value bias = {};
  double factor = 1;
  int64_t heads = 0, size = 0;
};

std::optional<Projection> projection_behind(const Node& reshape, const IsShared& is_shared) {
  if (!reshape.is("reshape") || reshape.known_at_load || reshape.inputs[0].dtype() != f32 ||
      std::ranges::any_of(reshape.sizes, is_from_data))
    return std::nullopt;
  Value value = reshape.inputs[0];
  const std::vector<Dim>& shape = reshape.results[0].extents;
  if (value.rank() < 2 || shape.size() != value.rank() + 1) return std::nullopt;
  Projection found{.heads = shape[shape.size() - 2].as_integer().value_or(0),
                   .size = shape.back().as_integer().value_or(0)};
  const int64_t columns = found.heads * found.size;
  if (const std::optional<Scaled> scaled = as_scaled(value); scaled && !is_shared(value))
    std::tie(value, found.factor) = std::pair(scaled->value, scaled->factor);
  if (const NodePtr sum = value.node(); sum->is("add") && !is_shared(value)) {
    const size_t side = sum->inputs[0].node()->known_at_load ? 1 : 0;
    found.bias = sum->inputs[1 - side];
    value = sum->inputs[side];
    if (!found.bias.node()->known_at_load || !same_extents(found.bias.extents(), {Dim(columns)}))
      return std::nullopt;
  }
  found.product = value.node();
  const auto is_constant = [](const Value& input) { return input.node()->known_at_load; };
  if (columns == 0 || is_shared(value) || !(found.product->is("dense") || found.product->is("block_dense")) ||
      value.extents().back().as_integer() != columns ||
      !std::ranges::all_of(found.product->inputs | std::views::drop(1), is_constant)) {
    return std::nullopt;
  }
  return found;
}

// Equal for the projections of one input that can be merged.
std::string form_of(const Projection& projection) {
  const Operator& op = *projection.product->op;
  std::string form = op.kind() + to_string(op.attributes()) + std::to_string(projection.size);
  for (const Tensor& input : op.inputs())
    form += to_string(input.dtype()) +
            (input.name() == "w" && input.rank() == 3 ? to_string(std::vector<Dim>{input.dim(2)}) : "");
  return form;
}

// As (..., heads, size), without the factors.
Value merged(const Value& x, const std::vector<Projection>& parts) {
  const Node& first = *parts[0].product;
  const bool is_transposed =
      first.is("block_dense") || first.op->attributes().integer("transposed_w", 0) != 0;
  const auto joined = [&](int64_t axis, const auto& part_of) -> Value {
    std::vector<Value> values;
    values.reserve(parts.size());
    for (const Projection& part : parts) values.push_back(part_of(part));
    return call(ops::concat(types_of(values), axis), values, first.name);
  };
  std::vector<Value> inputs = {x};
  for (size_t i = 1; i < first.inputs.size(); ++i)
    inputs.push_back(
        joined(is_transposed ? 0 : 1, [&](const Projection& part) { return part.product->inputs[i]; }));
  const int64_t columns = inputs[1].bound().shape[is_transposed ? 0 : 1];
  const auto product = [&] {
    if (first.is("dense")) return ops::dense(x.type(), inputs[1].extents(), is_transposed);
    ops::BlockMatrix matrix = ops::BlockMatrix::of(*first.op);
    matrix.rows = columns;
    return ops::block_dense(x.type(), matrix, first.op->attributes().integer("rounds_x", 0) != 0);
  };
  Value all = call(product(), inputs, first.name);
  if (std::ranges::any_of(parts, &Value::defined, &Projection::bias)) {
    const Value bias = joined(0, [](const Projection& part) {
      return part.bias.defined() ? part.bias : Value::constant(Buffer(f32, {part.heads * part.size}));
    });
    all = mapped("add", {all, bias}, first.name);
  }
  std::vector<Dim> shape = all.extents();
  shape.back() = columns / parts[0].size;
  shape.emplace_back(parts[0].size);
  return reshaped(all, shape, first.name);
}

struct Group {
  std::vector<Projection> parts = {};
  Value merged = {};
};

}  // namespace

Graph merge_projections(const Graph& graph, const PassContext& /*context*/) {
  std::map<std::pair<Value, std::string>, std::shared_ptr<Group>> open;
  std::map<NodePtr, std::pair<std::shared_ptr<Group>, size_t>> members;
  for (const NodePtr& node : graph.nodes()) {
    const std::optional<Projection> found =
        projection_behind(*node, [&](const Value& value) { return graph.uses(value) > 1; });
    if (!found) continue;
    std::shared_ptr<Group>& group = open[{found->product->inputs[0], form_of(*found)}];
    if (!group || group->parts.size() == most_merged) group = std::make_shared<Group>();
    members[node] = {group, group->parts.size()};
    group->parts.push_back(*found);
  }
  auto next_original = graph.nodes().begin();
  return rewrite(graph, [&](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    const auto member = members.find(*next_original++);
    if (member == members.end() || member->second.first->parts.size() == 1) return std::nullopt;
    const auto& [group, position] = member->second;
    const Projection own = projection_behind(*node, [](const Value&) { return false; }).value();
    if (!group->merged.defined()) group->merged = merged(own.product->inputs[0], group->parts);
    int64_t first = 0;
    for (size_t i = 0; i < position; ++i) first += group->parts[i].heads;
    Value heads = sliced(group->merged, group->merged.rank() - 2, first, own.heads, node->name);
    if (own.factor != 1)
      heads = mapped("multiply",
                     {heads, Value::constant(Buffer::of<float>({}, {static_cast<float>(own.factor)}))},
                     node->name);
    return reshaped(heads, node->results[0].extents, node->name);
  });
}

}  // namespace weft
