// Moves a gate for each channel from a large image into the weights of the 1x1 convolution after it.

#include <algorithm>

#include "passes/passes.h"
#include "weft/dsl/compute.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"
#include "weft/operators/conv.h"

namespace weft {
namespace {

// The weights are gated on every run, so the image must be this many times larger for the move to pay.
constexpr int64_t least_image_to_weights_ratio = 4;

// Only a factor from 0 to 1 is sure to leave the weights finite.
bool is_gate(const Value& value) {
  const Node& node = *value.node();
  if (node.is("reshape") || node.is("transpose")) return is_gate(node.inputs[0]);
  return node.is("sigmoid") || node.is("hard_sigmoid");
}

// A gate for each input channel, as in squeeze-and-excite, can multiply the weights in place of the image.
std::optional<Value> gate_weights(const Match& match) {
  const ops::Conv2d conv = ops::Conv2d::of(*match.root().node()->op);
  const int64_t channels = conv.weights[1];
  const Value& gate = match["gate"];
  if (!is_float(conv.image.dtype) || conv.groups != 1 || conv.weights[2] * conv.weights[3] != 1 ||
      least_image_to_weights_ratio * element_count(conv.weights) > likely_elements(match["x"]) ||
      !same_extents(match["x"].extents(), match.root().node()->inputs[0].extents()) ||
      volume(gate.extents()).as_integer() != channels ||
      !varies_only_along(gate, conv.input_layout == ops::Layout::nchw ? 1 : 3, match["x"])) {
    return std::nullopt;
  }
  // Kept with the filters side by side, which is how they are packed.
  const std::string& name = match.root().node()->name;
  const Value by_channel = transposed(match["w"], {2, 3, 1, 0}, name);
  const Tensor w = input("w", by_channel.bound());
  const Tensor factor = input("gate", conv.image.dtype, {channels});
  const Axes at = axes_for(to_dims(conv.weights));
  const Operator gated("gate", {w, factor}, compute("y", at, w(at[2], at[3], at[1], at[0]) * factor(at[1])));
  const Value weights = call(gated, {by_channel, reshaped(gate, {channels}, name)}, name);
  return Value(with_inputs(match.root().node(), {match["x"], weights}));
}

}  // namespace

Graph fold_gates(const Graph& graph, const PassContext& /*context*/) {
  const Pattern gate = Pattern::any("gate").where([](const Value& value) {
    const auto long_axes =
        std::ranges::count_if(value.extents(), [](const Dim& extent) { return extent.as_integer() != 1; });
    return is_gate(value) && long_axes <= 1;
  });
  const Pattern gated = Pattern::commuted("multiply", Pattern::any("x"), gate).unshared();
  return rewrite(graph, {{Pattern::call("conv2d", {gated, Pattern::constant("w")}), gate_weights}});
}

}  // namespace weft
