#include <algorithm>
#include <cmath>

#include "analysis.h"
#include "building.h"
#include "passes/passes.h"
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

// Infinite weights would give NaN where the product gives infinity.
bool has_infinity(const Value& scale) {
  const std::optional<Buffer> values = known_buffer(scale);
  return values && visit_dtype(values->dtype(), [&]<class T>(T) {
           return std::ranges::any_of(values->values<T>(), [](T each) { return std::isinf(each); });
         });
}

std::optional<Value> scale_weights(const Match& match) {
  const Value& product = match["product"];
  const Channels channels = channels_of(product);
  if (!is_float(product.dtype()) || !varies_only_along(match["scale"], channels.in_result, product) ||
      has_infinity(match["scale"])) {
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

}  // namespace

Graph fold_scales(const Graph& graph, const PassContext& /*context*/) {
  const std::vector<Pattern> operands = {Pattern::any("x"), Pattern::constant("w")};
  const Pattern product =
      (Pattern::call("conv2d", operands) | Pattern::call("dense", operands)).named("product").unshared();
  const Pattern biased = Pattern::commuted("add", product, Pattern::constant("bias")).unshared();
  return rewrite(
      graph, {{Pattern::commuted("multiply", product | biased, Pattern::constant("scale")), scale_weights},
              {Pattern::commuted("add", biased, Pattern::constant("shift")), merge_shifts}});
}

}  // namespace weft
