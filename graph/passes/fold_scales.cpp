// Moves a scale for each channel into the weights of the convolution or dense layer before it.

#include <algorithm>
#include <cmath>

#include "passes/passes.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/operators/conv.h"

namespace weft {
namespace {

// Where the output channels are in a product's result and in its weights.
struct Channels {
  size_t in_result, in_weights;
};

Channels channels_of(const Value& product) {
  const Operator& op = *product.node()->op;
  if (op.kind() == "dense")
    return {product.rank() - 1, op.attributes().integer("transposed_w", 0) != 0 ? 0U : 1U};
  return {ops::Conv2d::of(op).output_layout == ops::Layout::nchw ? 1U : 3U, 0};
}

// Sums of the scaled weights must neither overflow nor vanish where the plain sums would not. Learned weights
// and scales lie far inside these bounds, and any other scale only stays in the epilogue.
bool is_safe_to_fold(const Match& match) {
  constexpr double widest_scale = 0x1p16;
  constexpr double widest_weight = 0x1p100;
  const auto within = [&](const char* part, double bound) {
    const std::optional<Magnitudes> known = magnitudes_of(match[part]);
    return known && known->greatest <= bound && known->least >= 1 / bound;
  };
  return within("scale", widest_scale) && within("w", widest_weight) &&
         (!match.has("bias") || within("bias", widest_weight));
}

std::optional<Value> scale_weights(const Match& match) {
  const Value& product = match["product"];
  const Channels channels = channels_of(product);
  // Scaled halves would have to be kept in f32.
  if (!is_float(product.dtype()) || half_source(match["w"]).defined() ||
      !varies_only_along(match["scale"], channels.in_result, product) || !is_safe_to_fold(match)) {
    return std::nullopt;
  }
  const std::string& name = match.root().node()->name;
  const Value scale = along_axis(match["scale"], channels.in_weights, match["w"].rank(), name);
  const Value scaled(
      with_inputs(product.node(), {match["x"], mapped("multiply", {match["w"], scale}, name)}));
  if (!match.has("bias")) return scaled;
  return mapped("add", {scaled, mapped("multiply", {match["bias"], match["scale"]}, name)}, name);
}

}  // namespace

Graph fold_scales(const Graph& graph, const PassContext& /*context*/) {
  const std::vector<Pattern> operands = {Pattern::any("x"), Pattern::constant("w")};
  const Pattern product =
      (Pattern::call("conv2d", operands) | Pattern::call("dense", operands)).named("product").unshared();
  const Pattern biased = Pattern::commuted("add", product, Pattern::constant("bias")).unshared();
  return rewrite(
      graph, {{Pattern::commuted("multiply", product | biased, Pattern::constant("scale")), scale_weights}});
}

}  // namespace weft
