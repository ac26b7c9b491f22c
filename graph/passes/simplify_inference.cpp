// Turns batch norm into a scale and a shift, and removes dropout.

#include "passes/passes.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/operators/elementwise.h"

namespace weft {
namespace {

std::optional<Value> scale_and_shift(const Match& match) {
  const Node& node = *match.root().node();
  const double epsilon = node.op->attributes().real("epsilon", 0);
  const std::vector<Value> spread = {match["scale"], match["variance"]};
  const Operator divide = ops::map("norm_scale", types_of(spread),
                                   [&](const ops::Elements& x) { return x[0] / sqrt(x[1] + epsilon); });
  const Value scale = call(divide, spread, node.name);
  const auto per_channel = [&](const Value& values) {
    return along_axis(values, node.op->attributes().integer("axis", 1), match["x"].rank(), node.name);
  };
  const auto affine = [&](const Value& x, const Value& shift) {
    return mapped("add", {mapped("multiply", {x, per_channel(scale)}, node.name), per_channel(shift)},
                  node.name);
  };
  // If the mean is many standard deviations from 0, it is subtracted before scaling. Subtracting it
  // afterwards would cancel two large numbers and lose precision.
  constexpr double most_deviations = 64;
  const Value scaled_mean = mapped("multiply", {match["mean"], scale}, node.name);
  if (const auto known = magnitudes_of(scaled_mean); !known || known->greatest > most_deviations)
    return affine(mapped("subtract", {match["x"], per_channel(match["mean"])}, node.name), match["bias"]);
  return affine(match["x"], mapped("subtract", {match["bias"], scaled_mean}, node.name));
}

}  // namespace

Graph simplify_inference(const Graph& graph, const PassContext& /*context*/) {
  const Pattern x = Pattern::any("x");
  const Pattern batch_norm =
      Pattern::call("batch_norm", {x, Pattern::constant("scale"), Pattern::constant("bias"),
                                   Pattern::constant("mean"), Pattern::constant("variance")});
  return rewrite(graph, {{batch_norm, scale_and_shift},
                         {Pattern::call("dropout", {x}), [](const Match& match) { return match["x"]; }}});
}

}  // namespace weft
