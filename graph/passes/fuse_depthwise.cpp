// Joins a 1x1 convolution with the depthwise one after it, so that the image between them stays in cache.

#include <algorithm>

#include "ir/composing.h"
#include "ir/node.h"
#include "passes/passes.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/expanded_depthwise.h"
#include "weft/operators/registry.h"
#include "weft/recipes/variants.h"

namespace weft {
namespace {

// The convolution that `node` computes, with or without an epilogue, if it reads and writes channels last.
std::optional<ops::Conv2d> channels_last_conv(const Node& node) {
  if (!node.op || node.known_at_load) return std::nullopt;
  const Operator& anchor = node.fusion ? node.fusion->anchor : *node.op;
  if (anchor.kind() != "conv2d" || !is_true_to_its_kind(anchor)) return std::nullopt;
  const ops::Conv2d conv = ops::Conv2d::of(anchor);
  const bool suits = conv.input_layout == ops::Layout::nhwc && conv.output_layout == ops::Layout::nhwc &&
                     volume(conv.image.shape).as_integer() != 0 && element_count(conv.weights) > 0;
  return suits ? std::optional(conv) : std::nullopt;
}

// Where it is made a panel at a time, only a small image between the two gains nothing. Made a row at a time,
// it must outgrow the L2 cache, while the rows under one window and the weights fit. Threads then share out
// the rows and recompute those at their borders, so each needs many rows of its own.
bool pays(const ops::Conv2d& expand, const ops::Conv2d& depthwise, const Target& target) {
  constexpr int64_t least_image_to_cache_ratio = 2;
  constexpr int64_t least_windows_per_thread = 4;
  const Shape image = likely_shape(depthwise.image.shape);
  const int64_t bytes = size_in_bytes(depthwise.image.dtype);
  const int64_t row = image[2] * image[3] * bytes;
  constexpr int64_t least_share_of_cache = 8;
  if (ops::expands_by_panels(expand, target)) return image[1] * row > target.caches.l2 / least_share_of_cache;
  const int64_t window = (depthwise.weights[2] - 1) * depthwise.window.dilations[0] + 1;
  return image[1] * row > least_image_to_cache_ratio * target.caches.l2 &&
         window * row + element_count(expand.weights) * bytes <= target.caches.l2 &&
         image[0] * image[1] >= least_windows_per_thread * window * target.threads;
}

}  // namespace

Graph fuse_depthwise(const Graph& graph, const PassContext& context) {
  if (!context.recipes.has("expanded_depthwise")) return graph;
  return rewrite(graph, [&](const NodePtr& node, const IsShared& is_shared) -> std::optional<Values> {
    const std::optional<ops::Conv2d> depthwise = channels_last_conv(*node);
    if (!depthwise || !depthwise->is_depthwise()) return std::nullopt;
    const Value& image = node->inputs[0];
    const Node& first = *image.node();
    const std::optional<ops::Conv2d> expand = channels_last_conv(first);
    if (!expand || expand->groups != 1 || !expand->is_pointwise() || expand->image.dtype != image.dtype() ||
        is_shared(image) || std::ranges::count(node->inputs, image) > 1 ||
        !pays(*expand, *depthwise, context.target)) {
      return std::nullopt;
    }

    const Operator activation =
        first.fusion ? first.fusion->epilogue : ops::elementwise("copy", {image.type()});
    const Operator pair = ops::expanded_depthwise(*expand, activation, *depthwise);
    std::vector<Value> inputs = first.inputs;
    inputs.insert(inputs.begin() + 2, node->inputs[1]);
    inputs.insert(inputs.end(), node->inputs.begin() + 2, node->inputs.end());
    const std::string name = first.name + " + " + node->name;
    if (!node->fusion) return call(pair, inputs, name);
    const Fusion fusion = {pair, node->fusion->epilogue};
    return call_fused(compose(fusion), fusion, inputs, name);
  });
}

}  // namespace weft
