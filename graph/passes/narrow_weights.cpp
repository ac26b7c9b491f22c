// Keeps weights in the few bits in which they are stored, by moving their decoding into the kernels that read
// them.

#include <algorithm>

#include "passes/passes.h"
#include "passes/transformer/views.h"
#include "weft/dsl/compose.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/operators/conv.h"
#include "weft/operators/quantized.h"

namespace weft {
namespace {

// The type of half precision that holds every element of `value` exactly, since it only moves such elements.
std::optional<DType> exact_half(const Value& value, int depth = 0) {
  constexpr int most_moves = 8;
  if (const Value half = half_source(value); half.defined()) return half.dtype();
  const Node& node = *value.node();
  const bool moves = node.is("transpose") || node.is("reshape") || node.is("slice") || node.is("concat");
  if (!moves || !node.known_at_load || depth == most_moves) return std::nullopt;
  const std::optional<DType> type = exact_half(node.inputs[0], depth + 1);
  const auto has_it = [&](const Value& input) { return exact_half(input, depth + 1) == type; };
  return type && std::all_of(node.inputs.begin() + 1, node.inputs.end(), has_it) ? type : std::nullopt;
}

bool is_half_weight(const Value& value) { return value.node()->known_at_load && exact_half(value); }

// Winograd's method transforms its weights, and those of a depthwise convolution are too few to matter.
bool reads_weights_as_they_are(const Node& node, const PassContext& context) {
  if (!node.op || node.fusion || node.known_at_load || !node.op->updates().empty()) return false;
  if (!node.is("conv2d"))
    return node.is("gather") || (is_contraction(*node.op) && !context.recipes.has(node.op->kind()));
  const ops::Conv2d conv = ops::Conv2d::of(*node.op);
  const bool is_three_by_three = conv.weights[2] == 3 && conv.weights[3] == 3 &&
                                 conv.window.strides[0] == 1 && conv.window.strides[1] == 1;
  return !conv.is_depthwise() && (conv.direct || !is_three_by_three);
}

}  // namespace

Graph keep_halves(const Graph& graph, const PassContext& context) {
  return rewrite(graph, [&](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    std::vector<Value> inputs = node->inputs;
    std::map<std::string, DType> types;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<DType> type = exact_half(inputs[i]);
      // Rows of f16 are better widened once, ahead of a product. Those of bf16 may meet an instruction for
      // that type.
      if (!type || (type == f16 && !inputs[i].node()->known_at_load) ||
          !reads_weights_as_they_are(*node, context))
        continue;
      inputs[i] = converted(inputs[i], *type, node->name);
      types.emplace(node->op->inputs()[i].name(), *type);
    }
    return types.empty() ? std::nullopt
                         : std::optional(call(with_half_inputs(*node->op, types), inputs, node->name));
  });
}

// A model of half precision casts around its norms and after some products, since it takes the rest to be
// computed in half precision. Here those casts would be the only steps that round.
Graph skip_roundings(const Graph& graph, const PassContext& /*context*/) {
  const Pattern x = Pattern::any("x");
  const Pattern rounded = Pattern::call("cast", {Pattern::call("cast", {x})}).where([](const Value& value) {
    return unrounded(value) != value;
  });
  const auto product = [](const Match& match) -> std::optional<Value> {
    const Node& node = *match["x"].node();
    const bool fits = node.op && is_contraction(*node.op) && std::ranges::any_of(node.inputs, is_half_weight);
    return fits ? std::optional(match["x"]) : std::nullopt;
  };
  const auto scaled_norm = [](const Match& match) -> std::optional<Value> {
    const Node& root = *match.root().node();
    if (!match["x"].node()->is("rms_norm")) return std::nullopt;
    std::vector<Value> factors = root.inputs;
    factors[factors[0] == match["gains"] ? 1 : 0] = match["x"];
    return call(*root.op, factors, root.name)[0];
  };
  const Pattern scaled = Pattern::commuted("multiply", rounded, Pattern::any("gains").where(is_half_weight));
  return rewrite(graph, {{rounded, product}, {scaled, scaled_norm}});
}

Graph keep_blocks(const Graph& graph, const PassContext& /*context*/) {
  return rewrite(graph, [](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    const bool is_product = node->is("dense") && node->op->attributes().integer("transposed_w", 0) != 0;
    if (!is_product && !(node->is("gather") && node->op->attributes().integer("axis", 0) == 0))
      return std::nullopt;
    const Node& weights = *node->inputs[is_product ? 1 : 0].node();
    if (!weights.is("block_dequantize")) return std::nullopt;
    std::vector<Value> inputs = weights.inputs;
    const Value other = *inputs.insert(inputs.begin(), node->inputs[is_product ? 0 : 1]);
    const ops::BlockMatrix matrix = ops::BlockMatrix::of(*weights.op);
    return call(is_product ? ops::block_dense(other.type(), matrix) : ops::block_rows(other.type(), matrix),
                inputs, node->name);
  });
}

}  // namespace weft
