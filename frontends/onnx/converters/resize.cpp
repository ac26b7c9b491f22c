// Converts Resize and Upsample to one resampling for each axis, from tables that are computed here.

#include "weft/operators/resize.h"

#include <algorithm>
#include <cmath>

#include "converters/converters.h"
#include "weft/dsl/ir.h"
#include "weft/graph/building.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

enum class Mapping : uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize
};
enum class Mode : uint8_t { nearest, linear, cubic };
enum class Rounding : uint8_t { prefer_floor, prefer_ceil, floor, ceil };
enum class AspectPolicy : uint8_t { stretch, not_larger, not_smaller };

// How one axis changes.
struct Scaling {
  size_t axis = 0;
  int64_t from = 0, to = 0;
  double scale = 1;
  double crop_start = 0, crop_end = 1;
};

// Upsample, and Resize before opset 11, have no choice of coordinates.
bool is_old(Call c) { return c.opset() < 11; }

Mapping mapping(Call c) {
  if (is_old(c)) return Mapping::asymmetric;
  return static_cast<Mapping>(
      c.attributes().choice("coordinate_transformation_mode",
                            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                             "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
}

template <class Real>
Real source_coordinate(Mapping how, const Scaling& s, Real x) {
  const auto from = static_cast<Real>(s.from);
  const auto to = static_cast<Real>(s.to);
  const auto scale = static_cast<Real>(s.scale);
  const Real half = 0.5;
  const Real exact = scale * from;  // The new extent before rounding.
  const Real centered = (x + half) / scale - half;
  // clang-format off
  switch (how) {
    case Mapping::half_pixel: return centered;
    case Mapping::half_pixel_symmetric: return from / 2 * (1 - to / exact) + centered;
    case Mapping::pytorch_half_pixel: return s.to == 1 ? 0 : centered;
    case Mapping::align_corners: return s.to == 1 ? 0 : x * (from - 1) / (to - 1);
    case Mapping::asymmetric: return x / scale;
    case Mapping::tf_half_pixel_for_nn: return (x + half) / scale;
    case Mapping::tf_crop_and_resize: break;
  }
  // clang-format on
  const auto start = static_cast<Real>(s.crop_start);
  const Real length = (static_cast<Real>(s.crop_end) - start) * (from - 1);
  return start * (from - 1) + (s.to == 1 ? length / 2 : x * length / (to - 1));
}

Rounding rounding_rule(Call c, const Scaling& s) {
  if (is_old(c)) return s.scale < 1 ? Rounding::ceil : Rounding::floor;
  return static_cast<Rounding>(
      c.attributes().choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
}

// The coordinate is computed in f32, as in PyTorch and ONNX Runtime. There 3 / float(1 / 3.0) is 9, as the
// model's author meant. In exact arithmetic it is a little less, and would round down.
int32_t nearest(Rounding rule, Mapping how, const Scaling& s, size_t place) {
  const double x = source_coordinate(how, s, static_cast<float>(place));
  // ONNX Runtime treats a fraction this close to a half as a tie, and PyTorch's results agree.
  constexpr double half = 0.5 + 1e-6;
  const std::array<double, 4> rounded = {std::ceil(x - half), std::floor(x + half), std::floor(x),
                                         std::ceil(x)};
  const double position = rounded[static_cast<size_t>(rule)];
  return static_cast<int32_t>(std::fmax(std::fmin(position, static_cast<double>(s.from - 1)), 0));
}

bool has_elements(Call c, size_t input) { return c.has_input(input) && c.input(input).bound().bytes() > 0; }

void set_sizes(Call c, std::vector<Scaling>& all, const std::vector<int64_t>& sizes) {
  if (sizes.size() != all.size()) fail("it has {} sizes for {} axes", sizes.size(), all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    all[i].to = sizes[i];
    all[i].scale =
        sizes[i] == all[i].from ? 1 : static_cast<double>(sizes[i]) / static_cast<double>(all[i].from);
  }
  const auto policy = static_cast<AspectPolicy>(
      c.attributes().choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  if (policy == AspectPolicy::stretch || all.empty()) return;
  const auto [least, greatest] = std::ranges::minmax(all, {}, &Scaling::scale);
  for (Scaling& s : all) {
    s.scale = policy == AspectPolicy::not_larger ? least.scale : greatest.scale;
    s.to = std::llround(s.scale * static_cast<double>(s.from));
  }
}

void set_scales(std::vector<Scaling>& all, const std::vector<double>& scales) {
  if (scales.size() != all.size()) fail("it has {} scales for {} axes", scales.size(), all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    // The product is rounded as a float is, so that 10 times the float nearest 0.7 is 7.
    const float extent = static_cast<float>(scales[i]) * static_cast<float>(all[i].from);
    if (!(scales[i] > 0 && extent < 0x1p31)) fail("an axis cannot be scaled by {}", scales[i]);
    all[i].scale = scales[i];
    all[i].to = scales[i] == 1 ? all[i].from : static_cast<int64_t>(extent);
  }
}

std::vector<Scaling> scalings(Call c) {
  const Value& x = c.input(0);
  std::vector<Scaling> all;
  for (const size_t axis : resolve_axes(c.attributes().integers("axes", counting(0, x.rank())), x.rank())) {
    all.push_back({axis, x.bound().shape[axis]});
  }
  if (mapping(c) == Mapping::tf_crop_and_resize && has_elements(c, 1)) {
    const std::vector<double> region = c.reals(1);
    if (region.size() != 2 * all.size())
      fail("its region has {} numbers for {} axes", region.size(), all.size());
    for (size_t i = 0; i < all.size(); ++i) {
      all[i].crop_start = region[i];
      all[i].crop_end = region[all.size() + i];
    }
  }
  if (has_elements(c, 3)) {
    set_sizes(c, all, c.integers(3));
  } else {
    set_scales(all,
               c.attributes().has("scales") ? c.attributes().reals("scales") : c.reals(is_old(c) ? 1 : 2));
  }
  return all;
}

Value resized(Call c, const Value& x, const Scaling& s, Mode mode, const std::vector<double>& coordinates) {
  const auto axis = static_cast<int64_t>(s.axis);
  if (mode == Mode::nearest) {
    std::vector<int32_t> positions;
    positions.reserve(coordinates.size());
    const Rounding rule = rounding_rule(c, s);
    const Mapping how = mapping(c);
    for (size_t place = 0; place < coordinates.size(); ++place)
      positions.push_back(nearest(rule, how, s, place));
    return c.apply(ops::resample(x.type(), axis, s.to, 1),
                   {x, Value::constant(Buffer::of({s.to, 1}, positions))});
  }
  using Filter = ops::Interpolation::Filter;
  const ops::Interpolation interpolation = {
      mode == Mode::linear ? Filter::linear : Filter::cubic, c.attributes().real("cubic_coeff_a", -0.75),
      flag(c, "antialias") ? std::max(1 / s.scale, 1.0) : 1, flag(c, "exclude_outside")};
  const ops::ResamplingTable table = ops::interpolation_table(coordinates, s.from, x.dtype(), interpolation);
  return c.apply(ops::resample(x.type(), axis, s.to, table.positions.shape()[1]),
                 {x, Value::constant(table.positions), Value::constant(table.weights)});
}

Values resize(Call c) {
  const auto mode = static_cast<Mode>(c.attributes().choice("mode", {"nearest", "linear", "cubic"}));
  const Value& x = c.input(0);
  const bool through_floats = mode != Mode::nearest && !is_float(x.dtype());
  Value y = through_floats ? convert(c, x, f64) : x;
  std::vector<Value> inside;
  for (const Scaling& s : scalings(c)) {
    // Of an axis that depends on data, `from` is only the bound, so a size that equals it may still be new.
    const bool is_fixed = x.extents()[s.axis].as_integer().has_value();
    const bool stays = s.from == s.to && s.scale == 1 && s.crop_start == 0 && s.crop_end == 1;
    if (stays && (is_fixed || !has_elements(c, 3))) continue;
    if (!is_fixed || s.from == 0) fail("axis {} of {} cannot be resized", s.axis, type_text(x));
    if (s.to > max_known_elements)
      fail("an axis is resized to at most {} elements, not {}", max_known_elements, s.to);
    const Mapping how = mapping(c);
    std::vector<double> coordinates(element_count({s.to}));
    std::vector<bool> within;
    for (size_t i = 0; i < coordinates.size(); ++i) {
      coordinates[i] = source_coordinate(how, s, static_cast<double>(i));
      within.push_back(coordinates[i] >= 0 && coordinates[i] <= static_cast<double>(s.from - 1));
    }
    y = resized(c, y, s, mode, coordinates);
    if (how == Mapping::tf_crop_and_resize) {
      inside.push_back(along_axis(Value::constant(Buffer::of({s.to}, within)), s.axis, x.rank(), c.name()));
    }
  }
  for (const Value& mask : inside)
    y = map(c, "where", {mask, y, number(y.dtype(), c.attributes().real("extrapolation_value", 0))});
  if (!through_floats) return y;
  const auto limit = [&](const Expr& value) { return number(f64, cast(f64, value)->real); };
  y = map(c, "minimum",
          {map(c, "maximum", {map(c, "round", {y}), limit(lowest(x.dtype()))}), limit(highest(x.dtype()))});
  return convert(c, y, x.dtype());
}

}  // namespace

Family resize_family() { return {{"Resize", resize}, {"Upsample", resize}}; }

}  // namespace weft::onnx_import
