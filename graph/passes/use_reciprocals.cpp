// Turns a division by a constant inside erf into a multiplication.

#include <cmath>

#include "passes/passes.h"
#include "weft/dsl/ir.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"

namespace weft {
namespace {

// GELU is exported with a division by the root of 2. Inside erf, the reciprocal's rounding cannot grow.
std::optional<Value> multiply_inside_erf(const Match& match) {
  const std::optional<Expr> divisor = scalar_value(match["divisor"]);
  if (!divisor || !std::isnormal(static_cast<float>(1 / (*divisor)->real))) return std::nullopt;
  const std::string& name = match.root().node()->name;
  return mapped(
      "erf", {mapped("multiply", {match["x"], mapped("reciprocal", {match["divisor"]}, name)}, name)}, name);
}

}  // namespace

Graph use_reciprocals(const Graph& graph, const PassContext& /*context*/) {
  const Pattern quotient =
      Pattern::call("divide", {Pattern::any("x"), Pattern::constant("divisor")}).unshared();
  return rewrite(graph, {{Pattern::call("erf", {quotient}), multiply_inside_erf}});
}

}  // namespace weft
