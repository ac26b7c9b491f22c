// Finds RMS norm and rotary embedding in the elementwise steps that exporters write for them.

#include <algorithm>

#include "passes/passes.h"
#include "passes/transformer/views.h"
#include "weft/dsl/facts.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"
#include "weft/operators/attention.h"
#include "weft/operators/normalization.h"

namespace weft {
namespace {

Pattern number(double wanted) {
  return Pattern::constant(std::to_string(wanted)).where([wanted](const Value& value) {
    return constant_number(value) == wanted;
  });
}

Pattern rms_norm() {
  const Pattern x = Pattern::any("x");
  const Pattern squares = Pattern::call("square", {x}) | Pattern::call("multiply", {x, x});
  const Pattern padded = Pattern::commuted("add", Pattern::call("reduce_mean", {squares}).named("mean"),
                                           Pattern::constant("epsilon"));
  const Pattern root = Pattern::call("sqrt", {padded});
  const Pattern inverse = Pattern::call("reciprocal", {root}) | Pattern::call("divide", {number(1), root}) |
                          Pattern::call("power", {padded, number(-0.5)});
  return Pattern::commuted("multiply", x, inverse.unshared()) | Pattern::call("divide", {x, root.unshared()});
}

std::optional<Value> as_rms_norm(const Match& match) {
  const Value& x = match["x"];
  const std::optional<double> epsilon = constant_number(match["epsilon"]);
  const std::vector<int64_t> axes = match["mean"].node()->op->attributes().integers("axes");
  if (!epsilon || axes.empty() || x.rank() != match.root().rank()) return std::nullopt;
  return call(ops::rms_norm(x.type(), axes, *epsilon), {x}, match.root().node()->name);
}

Pattern rotary() {
  const Pattern x = Pattern::any("x");
  const Pattern turned =
      Pattern::call("concat", {Pattern::call("negate", {Pattern::call("slice", {x}).named("second")}),
                               Pattern::call("slice", {x}).named("first")});
  return Pattern::commuted("add", Pattern::commuted("multiply", x, Pattern::any("cos")),
                           Pattern::commuted("multiply", turned.named("turned"), Pattern::any("sin")));
}

// Whether `slice` has all of `x` but for its last axis, and of that `count` elements from `start`.
bool is_stretch(const Value& slice, const Value& x, int64_t start, int64_t count) {
  std::vector<Dim> shape = x.extents();
  shape.back() = count;
  if (!same_extents(slice.extents(), shape)) return false;
  const std::vector<Axis> axes = axes_for(shape);
  std::vector<Expr> wanted(axes.begin(), axes.end());
  const std::optional<std::vector<Expr>> read = source_indices(*slice.node(), wanted);
  wanted.back() = wanted.back() + start;
  return read && std::ranges::equal(*read, wanted, [](const Expr& a, const Expr& b) {
           return Facts().simplify(a - b).as_integer() == 0;
         });
}

std::optional<Value> as_rotary(const Match& match) {
  const Value& x = match["x"];
  const int64_t size = x.extents().back().as_integer().value_or(0);
  const auto is_table = [&](const char* name) {
    return match[name].rank() > 0 && match[name].extents().back().as_integer() == size;
  };
  const auto is_alike = [](const Dim& a, const Dim& b) { return a.as_integer() == b.as_integer(); };
  if (size == 0 || size % 2 != 0 || !is_float(x.dtype()) || !is_table("cos") || !is_table("sin") ||
      !std::ranges::equal(x.extents(), match.root().extents(), is_alike) ||
      !std::ranges::equal(x.extents(), match["turned"].extents(), is_alike) ||
      !is_stretch(match["first"], x, 0, size / 2) || !is_stretch(match["second"], x, size / 2, size / 2)) {
    return std::nullopt;
  }
  return call(ops::rotary(x.type(), match["cos"].type(), match["sin"].type(), size),
              {x, match["cos"], match["sin"]}, match.root().node()->name);
}

}  // namespace

Graph find_norms_and_rotations(const Graph& graph, const PassContext& /*context*/) {
  return rewrite(graph, {{rms_norm(), as_rms_norm}, {rotary(), as_rotary}});
}

}  // namespace weft
