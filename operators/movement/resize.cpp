// Resamples one axis from a table of taps, and builds such tables for linear and cubic filters.

#include "weft/operators/resize.h"

#include <cmath>

#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

Expr filter_weight(const Interpolation& interpolation, const Expr& distance) {
  const Expr d = abs(distance) / interpolation.stretch;
  if (interpolation.filter == Interpolation::Filter::linear) return max(1 - d, 0);
  // Keys's cubic convolution kernel.
  const double a = interpolation.cubic_a;
  return select(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,
                select(d < 2, a * (((d - 5) * d + 8) * d - 4), 0));
}

}  // namespace

Operator resample(const SymbolicType& x, int64_t axis, const Dim& extent, int64_t taps) {
  const size_t along = resolve_axis(axis, x.rank());
  const Tensor source = declare("x", x);
  const Tensor positions = input("positions", i32, {extent, taps});
  std::vector<Dim> shape = x.shape;
  shape[along] = extent;
  const std::vector<Axis> axes = axes_for(shape);
  const auto element = [&](const Expr& tap) {
    Indices at = indices_of(axes);
    at[along] = clamp(positions(axes[along], tap), 0, x.shape[along] - 1);
    return source(at);
  };
  const Attributes attributes = {{"axis", static_cast<int64_t>(along)}};
  if (taps == 1) return define("resample", {source, positions}, compute("y", axes, element(0)), attributes);

  require_float("resample", x);
  const Tensor weights = input("weights", x.dtype, {extent, taps});
  const Axis t("t", taps);
  return define("resample", {source, positions, weights},
                compute("y", axes, sum(element(t) * weights(axes[along], t), t)), attributes);
}

std::array<Tensor, 2> interpolation_table(const Tensor& coordinates, const Dim& extent, DType dtype,
                                          const Interpolation& interpolation) {
  const double reach =
      (interpolation.filter == Interpolation::Filter::linear ? 1 : 2) * interpolation.stretch;
  if (!(reach >= 1)) fail("a filter cannot be stretched by {}", interpolation.stretch);
  const double taps = 2 * std::ceil(reach);
  if (const int64_t count = std::max<int64_t>(coordinates.dim(0).as_integer().value_or(1), 1);
      static_cast<double>(count) * taps > max_known_elements) {
    fail("{} positions of {} taps each are more than the {} that a table holds", count, taps,
         max_known_elements);
  }
  const auto radius = static_cast<int64_t>(taps / 2);
  const Axis i("i", coordinates.dim(0));
  const Axis t("t", 2 * radius);
  const Expr position = floor(coordinates(i)) + cast(f64, t - radius + 1);
  const Expr nearest = max(min(position, cast(f64, extent - 1)), 0);
  const Expr weight = filter_weight(interpolation, position - coordinates(i));
  const Tensor raw =
      compute("raw", {i, t}, interpolation.exclude_outside ? select(nearest == position, weight, 0) : weight);
  const Tensor total = compute("total", i, sum(raw(i, t), t));
  return {compute("positions", {i, t}, cast(i32, nearest)),
          compute("weights", {i, t}, cast(dtype, raw(i, t) / select(total(i) == 0, 1, total(i))))};
}

}  // namespace weft::ops
