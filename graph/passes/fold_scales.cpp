#include <algorithm>
#include <cmath>

#include "analysis.h"
#include "building.h"
#include "passes/passes.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/ir.h"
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

bool varies_only_along(const Value& values, size_t axis, const Value& whole) {
  if (values.rank() > whole.rank()) return false;
  for (size_t i = 0; i < values.rank(); ++i) {
    const size_t place = whole.rank() - values.rank() + i;
    const int64_t extent = values.bound().shape[i];
    if (extent != 1 && (place != axis || extent != whole.bound().shape[place])) return false;
  }
  return true;
}

std::optional<Value> scale_weights(const Match& match) {
  const Value& product = match["product"];
  const Channels channels = channels_of(product);
  if (!is_float(product.dtype()) || !varies_only_along(match["scale"], channels.in_result, product)) {
    return std::nullopt;
  }
  const std::string& name = match.root().node()->name;
  const Value scale = along_axis(match["scale"], channels.in_weights, match["w"].rank(), name);
  const Value scaled(
      with_inputs(product.node(), {match["x"], mapped("multiply", {match["w"], scale}, name)}));
  if (!match.has("bias")) return scaled;
  return mapped("add", {scaled, mapped("multiply", {match["bias"], match["scale"]}, name)}, name);
}

std::optional<Value> merge_shifts(const Match& match) {
  const Value& product = match["product"];
  if (!is_float(product.dtype()) ||
      !varies_only_along(match["shift"], channels_of(product).in_result, product)) {
    return std::nullopt;
  }
  const std::string& name = match.root().node()->name;
  return mapped("add", {product, mapped("add", {match["bias"], match["shift"]}, name)}, name);
}

// A gate for each input channel, as in squeeze-and-excite, is applied on each run to whichever is smaller.
std::optional<Value> gate_weights(const Match& match) {
  const ops::Conv2d conv = ops::Conv2d::of(*match.root().node()->op);
  const Shape image = conv.image_nhwc();
  const Value& gate = match["gate"];
  if (!is_float(conv.image.dtype) || conv.groups != 1 || conv.weights[2] * conv.weights[3] != 1 ||
      4 * element_count(conv.weights) > element_count(image) || match["x"].bound() != conv.image ||
      !match["x"].type().is_fixed() || !gate.type().is_fixed() ||
      element_count(gate.bound().shape) != image[3] ||
      !varies_only_along(gate, conv.input_layout == ops::Layout::nchw ? 1 : 3, match["x"])) {
    return std::nullopt;
  }
  // Kept with the filters side by side, which is how they are packed.
  const std::string& name = match.root().node()->name;
  const Value by_channel = transposed(match["w"], {2, 3, 1, 0}, name);
  const Tensor w = input("w", by_channel.bound());
  const Tensor factor = input("gate", conv.image.dtype, {image[3]});
  const Axes at = axes_for(to_dims(conv.weights));
  const Operator gated("gate", {w, factor}, compute("y", at, w(at[2], at[3], at[1], at[0]) * factor(at[1])));
  const Value weights = call(gated, {by_channel, reshaped(gate, {image[3]}, name)}, name);
  return Value(with_inputs(match.root().node(), {match["x"], weights}));
}

// GELU is exported with a division by the root of 2. Inside erf, the reciprocal's rounding cannot grow.
std::optional<Value> multiply_inside_erf(const Match& match) {
  const std::optional<Expr> divisor = scalar_value(match["divisor"]);
  if (!divisor || !std::isnormal(static_cast<float>(1 / (*divisor)->real))) return std::nullopt;
  const std::string& name = match.root().node()->name;
  return mapped(
      "erf", {mapped("multiply", {match["x"], mapped("reciprocal", {match["divisor"]}, name)}, name)}, name);
}

}  // namespace

Graph fold_scales(const Graph& graph, const PassContext& /*context*/) {
  const std::vector<Pattern> operands = {Pattern::any("x"), Pattern::constant("w")};
  const Pattern product =
      (Pattern::call("conv2d", operands) | Pattern::call("dense", operands)).named("product").unshared();
  const Pattern biased = Pattern::commuted("add", product, Pattern::constant("bias")).unshared();
  const Pattern quotient =
      Pattern::call("divide", {Pattern::any("x"), Pattern::constant("divisor")}).unshared();
  const Graph folded = rewrite(
      graph, {{Pattern::commuted("multiply", product | biased, Pattern::constant("scale")), scale_weights},
              {Pattern::commuted("add", biased, Pattern::constant("shift")), merge_shifts},
              {Pattern::call("erf", {quotient}), multiply_inside_erf}});
  const Pattern gate = Pattern::any("gate").where([](const Value& value) {
    return std::ranges::count(value.bound().shape, 1) + 1 >= static_cast<int64_t>(value.rank());
  });
  const Pattern gated = Pattern::commuted("multiply", Pattern::any("x"), gate).unshared();
  return rewrite(folded, {{Pattern::call("conv2d", {gated, Pattern::constant("w")}), gate_weights}});
}

}  // namespace weft
