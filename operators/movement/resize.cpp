// Resamples one axis from a table of taps, and builds such tables for linear and cubic filters.

#include "weft/operators/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

double filter_weight(const Interpolation& interpolation, double distance) {
  const double d = std::abs(distance) / interpolation.stretch;
  if (interpolation.filter == Interpolation::Filter::linear) return std::max(1 - d, 0.0);
  // Keys's cubic convolution kernel.
  const double a = interpolation.cubic_a;
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

}  // namespace

Operator resample(const SymbolicType& x, int64_t axis, int64_t extent, int64_t taps) {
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

ResamplingTable interpolation_table(const std::vector<double>& coordinates, int64_t extent, DType dtype,
                                    const Interpolation& interpolation) {
  const double reach =
      (interpolation.filter == Interpolation::Filter::linear ? 1 : 2) * interpolation.stretch;
  if (!(reach >= 1 && reach < max_elements))
    fail("a filter cannot be stretched by {}", interpolation.stretch);
  const auto radius = static_cast<int64_t>(std::ceil(reach));
  const Shape shape = {static_cast<int64_t>(coordinates.size()), 2 * radius};
  if (element_count(shape) > max_known_elements) {
    fail("{} positions of {} taps each are more than the {} that a table holds", shape[0], shape[1],
         max_known_elements);
  }
  std::vector<int32_t> positions;
  std::vector<double> weights;
  weights.reserve(element_count(shape));
  for (const double coordinate : coordinates) {
    if (!(std::abs(coordinate) < max_elements)) fail("cannot interpolate at {}", coordinate);
    const int64_t first = static_cast<int64_t>(std::floor(coordinate)) - radius + 1;
    for (int64_t position = first; position < first + 2 * radius; ++position) {
      const int64_t nearest = std::max<int64_t>(std::min(position, extent - 1), 0);
      const bool excluded = interpolation.exclude_outside && nearest != position;
      positions.push_back(static_cast<int32_t>(nearest));
      weights.push_back(excluded ? 0
                                 : filter_weight(interpolation, static_cast<double>(position) - coordinate));
    }
    const std::span<double> row = std::span(weights).last(2 * radius);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& weight : row) weight /= total == 0 ? 1 : total;
  }
  return {Buffer::of(shape, positions),
          dtype == f64 ? Buffer::of(shape, weights)
                       : Buffer::of(shape, std::vector<float>(weights.begin(), weights.end()))};
}

}  // namespace weft::ops
