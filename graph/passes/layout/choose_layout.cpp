// Puts channels last in convolutions, and sinks the transposes that this adds until they cancel.

#include "passes/layout/sinking.h"
#include "passes/passes.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/operators/conv.h"
#include "weft/operators/quantized.h"

namespace weft {
namespace {

// The convolution writes channels last, and a transpose after it keeps the graph's meaning. That transpose
// sinks until the next convolution cancels it. An image that really is channels first is read as it is.
std::optional<Values> channels_last(const Node& node) {
  const std::vector<int64_t> to_last = {0, 2, 3, 1};
  const bool in_integers = node.is("integer_conv2d");
  ops::Conv2d conv = in_integers ? ops::integer_conv2d_of(*node.op) : ops::Conv2d::of(*node.op);
  Value image = node.inputs[0];
  if (conv.input_layout == ops::Layout::nchw &&
      (image.node()->is("transpose") || moves_nothing(image.extents(), to_last))) {
    image = transposed(image, to_last, node.name);
    conv.image = image.type();
    conv.input_layout = ops::Layout::nhwc;
  }
  const bool was_last = conv.output_layout == ops::Layout::nhwc;
  conv.output_layout = ops::Layout::nhwc;
  std::vector<Value> inputs = node.inputs;
  inputs[0] = image;
  const Operator op =
      in_integers ? ops::integer_conv2d(conv, ops::integer_weights(*node.op)) : ops::conv2d(conv);
  const Value result = call(op, inputs, node.name);
  return was_last ? result : transposed(result, inverse(to_last), node.name);
}

}  // namespace

Graph choose_layout(const Graph& graph, const PassContext& context) {
  return rewrite(graph, [&](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    if (!node->op || node->known_at_load) return std::nullopt;
    if (node->is("conv2d") || node->is("integer_conv2d")) return channels_last(*node);
    if (node->is("transpose")) return transposed(node->inputs[0], order_of(*node), node->name);
    if (node->is("reshape")) return sink_transpose_through_reshape(*node);
    if (is_anchor(*node, context)) return std::nullopt;
    const std::optional<Values> sunk = sink_transpose(*node);
    if (!sunk) return sink_reshape(*node);

    // Under the transpose there may be a reshape to get past too.
    const Node& transpose = *sunk->front().node();
    if (sunk->size() != 1 || !transpose.is("transpose")) return sunk;
    const std::optional<Values> deeper = sink_reshape(*transpose.inputs[0].node());
    return deeper ? transposed(*deeper, order_of(transpose), transpose.name) : *sunk->begin();
  });
}

}  // namespace weft
