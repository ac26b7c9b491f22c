// Removes operators that change nothing, and merges reshapes and transposes.

#include <algorithm>

#include "passes/passes.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"
#include "weft/operators/matmul.h"

namespace weft {
namespace {

Pattern number(int wanted) {
  return Pattern::constant("number").where([wanted](const Value& value) {
    const std::optional<Expr> scalar = scalar_value(value);
    return scalar && cast(f64, *scalar)->real == wanted;
  });
}

std::optional<Value> unless_broadcast(const Match& match) {
  if (match["x"].rank() != match.root().rank()) return std::nullopt;
  return match["x"];
}

// Finds a cast to the same type, a pad of nothing, a slice of everything and their like, whoever wrote them.
std::optional<Value> unchanged_input(const Match& match) {
  const Node& node = *match.root().node();
  if (!node.op || node.inputs.empty() || !is_injective(*node.op) ||
      node.inputs[0].dtype() != match.root().dtype() ||
      !same_extents(node.inputs[0].extents(), match.root().extents())) {
    return std::nullopt;
  }
  const Operator op = flatten(*node.op);
  const Stage& stage = *op.outputs()[0].stage();
  const Facts facts = Facts().with_axes(stage.axes);
  const Expr value = facts.simplify(stage.values[0]);
  if (value->op != Op::load || value->tensor != op.inputs()[0]) return std::nullopt;
  for (size_t i = 0; i < stage.axes.size(); ++i) {
    if (!facts.proves(value->args[i] == stage.axes[i])) return std::nullopt;
  }
  return node.inputs[0];
}

std::optional<Value> merge_reshapes(const Match& match) {
  const Node& node = *match.root().node();
  if (!has_sizes_of(node.inputs[0], match.root().extents())) return std::nullopt;
  return reshaped(node.inputs[0], match.root().extents(), node.name);
}

std::optional<Value> merge_transposes(const Match& match) {
  return transposed(match["x"], order_of(*match.root().node()), match.root().node()->name);
}

// Packing reads weights in either order, and others may read them too.
std::optional<Value> take_transposed_weights(const Match& match) {
  const Node& node = *match.root().node();
  if (order_of(*node.inputs[1].node()) != std::vector<int64_t>{1, 0}) return std::nullopt;
  const Operator product = ops::dense(match["x"].type(), match["w"].type().shape,
                                      node.op->attributes().integer("transposed_w", 0) == 0);
  return call(product, {match["x"], match["w"]}, node.name);
}

}  // namespace

Graph simplify_algebra(const Graph& graph, const PassContext& /*context*/) {
  const Pattern x = Pattern::any("x");
  const Pattern neutral = Pattern::commuted("multiply", x, number(1)) |
                          Pattern::commuted("add", x, number(0)) | Pattern::call("divide", {x, number(1)}) |
                          Pattern::call("subtract", {x, number(0)});
  return rewrite(graph,
                 {{neutral, unless_broadcast},
                  {x.where([](const Value& value) { return value.node()->is("reshape"); }), merge_reshapes},
                  {Pattern::call("transpose", {x}), merge_transposes},
                  {Pattern::call("dense", {x, Pattern::call("transpose", {Pattern::constant("w")})}),
                   take_transposed_weights},
                  {x, unchanged_input}});
}

}  // namespace weft
