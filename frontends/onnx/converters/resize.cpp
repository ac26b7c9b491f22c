// Converts Resize and Upsample to one resampling for each axis, with an operator that computes its table.

#include "weft/operators/resize.h"

#include <algorithm>
#include <cmath>

#include "converters/converters.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/ir.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/defining.h"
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
  Dim from = 0, to = 0;
  std::optional<double> scale = {};  ///< Absent where it is the ratio of sizes that are not constant.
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

Expr source_coordinate(Mapping how, const Scaling& s, const Expr& x) {
  const DType real = x.dtype();
  const Expr from = cast(real, s.from);
  const Expr to = cast(real, s.to);
  const Expr scale = cast(real, s.scale ? Expr(*s.scale) : cast(f64, s.to) / cast(f64, s.from));
  // A stage of its own keeps a product from fusing with the sum after it, which would round differently.
  const auto offset = [](const Expr& value) { return compute("offset", {}, value)(); };
  const Expr centered = (x + 0.5) / scale - 0.5;
  // clang-format off
  switch (how) {
    case Mapping::half_pixel: return centered;
    case Mapping::half_pixel_symmetric: return offset(from / 2 * (1 - to / (scale * from))) + centered;
    case Mapping::pytorch_half_pixel: return select(s.to == 1, 0, centered);
    case Mapping::align_corners: return select(s.to == 1, 0, x * (from - 1) / (to - 1));
    case Mapping::asymmetric: return x / scale;
    case Mapping::tf_half_pixel_for_nn: return (x + 0.5) / scale;
    case Mapping::tf_crop_and_resize: break;
  }
  // clang-format on
  const Expr start = cast(real, s.crop_start);
  const Expr length = (cast(real, s.crop_end) - start) * (from - 1);
  return offset(start * (from - 1)) + select(s.to == 1, length / 2, x * length / (to - 1));
}

double constant_scale(const Scaling& s) {
  if (!s.scale) fail("a constant scale is needed here, but the extents of axis {} vary", s.axis);
  return *s.scale;
}

// The coordinate is computed in f32, as in PyTorch and ONNX Runtime. There 3 / float(1 / 3.0) is 9, as the
// model's author meant. In exact arithmetic it is a little less, and would round down.
Expr nearest(Call c, const Scaling& s, const Axis& place) {
  const Expr x = cast(f64, source_coordinate(mapping(c), s, cast(f32, place)));
  const auto rule = is_old(c)
                        ? (constant_scale(s) < 1 ? Rounding::ceil : Rounding::floor)
                        : static_cast<Rounding>(c.attributes().choice(
                              "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  // ONNX Runtime treats a fraction this close to a half as a tie, and PyTorch's results agree.
  constexpr double half = 0.5 + 1e-6;
  const std::array rounded = {ceil(x - half), floor(x + half), floor(x), ceil(x)};
  return cast(i32, max(min(rounded.at(static_cast<size_t>(rule)), cast(f64, s.from - 1)), 0));
}

bool has_elements(Call c, size_t input) {
  return c.has_input(input) && volume(c.input(input).extents()).as_integer() != 0;
}

void set_sizes(Call c, std::vector<Scaling>& all, const std::vector<Dim>& sizes) {
  if (sizes.size() != all.size()) fail("it has {} sizes for {} axes", sizes.size(), all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    Scaling& s = all[i];
    s.to = as_extent(sizes[i]);
    if (ir::same(s.to, s.from)) {
      s.scale = 1;
    } else if (s.to.as_integer() && s.from.as_integer()) {
      s.scale = static_cast<double>(s.to->integer) / static_cast<double>(s.from->integer);
    }
  }
  const auto policy = static_cast<AspectPolicy>(
      c.attributes().choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  if (policy == AspectPolicy::stretch || all.empty()) return;
  const auto [least, greatest] = std::ranges::minmax(all, {}, constant_scale);
  for (Scaling& s : all) {
    s.scale = policy == AspectPolicy::not_larger ? least.scale : greatest.scale;
    const int64_t from = SymbolicType(f32, {s.from}).fixed().shape[0];
    s.to = Dim(std::llround(constant_scale(s) * static_cast<double>(from)), SourceLocation());
  }
}

// The product is rounded as a float is, so that 10 times the float nearest 0.7 is 7.
Dim scaled_extent(Call c, const Dim& from, double scale) {
  if (scale == 1) return from;
  const float extent = static_cast<float>(scale) * static_cast<float>(from.as_integer().value_or(1));
  if (!(scale > 0 && extent < 0x1p31)) fail("an axis cannot be scaled by {}", scale);
  if (from.as_integer()) return static_cast<int64_t>(extent);
  // A size is integer arithmetic, which only a scale of a few bits does not round.
  constexpr int64_t largest_denominator = 64;
  constexpr int64_t widest_exact = int64_t{1} << 24;
  for (int64_t below = 1; below <= largest_denominator; below *= 2) {
    const double above = scale * static_cast<double>(below);
    if (above != std::trunc(above) || above >= widest_exact) continue;
    const auto factor = static_cast<int64_t>(above);
    c.require(from <= widest_exact / factor, "an axis is too long to be scaled exactly");
    return Facts().simplify(from * factor / below);
  }
  const Value product = map(c, "multiply", {filled_with(c, from, 1, f32), number(f32, scale)});
  return c.read_size(convert(c, product, i64));
}

std::vector<Scaling> scalings(Call c) {
  const Value& x = c.input(0);
  std::vector<Scaling> all;
  for (const size_t axis : resolve_axes(c.attributes().integers("axes", counting(0, x.rank())), x.rank())) {
    all.push_back({axis, x.type().shape[axis]});
  }
  if (mapping(c) == Mapping::tf_crop_and_resize && has_elements(c, 1)) {
    const std::vector<double> region = c.reals(1);
    if (region.size() != 2 * all.size())
      fail("its region has {} numbers for {} axes", region.size(), all.size());
    if (!std::ranges::all_of(region, [](double each) { return std::abs(each) < max_elements; }))
      fail("its region must have finite numbers");
    for (size_t i = 0; i < all.size(); ++i) {
      all[i].crop_start = region[i];
      all[i].crop_end = region[all.size() + i];
    }
  }
  if (has_elements(c, 3)) {
    set_sizes(c, all, c.extents(3));
    return all;
  }
  const std::vector<double> scales =
      c.attributes().has("scales") ? c.attributes().reals("scales") : c.reals(is_old(c) ? 1 : 2);
  if (scales.size() != all.size()) fail("it has {} scales for {} axes", scales.size(), all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    all[i].scale = scales[i];
    all[i].to = scaled_extent(c, all[i].from, scales[i]);
  }
  return all;
}

// A table depends on the two extents alone.
Values table_of(Call c, const Scaling& s, const TensorList& stages) {
  return c.apply(ops::define_with_sizes("resize_table", {}, stages, {s.from, s.to}).with_kind(""), {});
}

Tensor coordinates_of(Call c, const Scaling& s) {
  const Axis place("i", s.to);
  return compute("coordinates", place, source_coordinate(mapping(c), s, cast(f64, place)));
}

Value resized(Call c, const Value& x, const Scaling& s, Mode mode) {
  Values inputs;
  if (mode == Mode::nearest) {
    const Axis place("i", s.to);
    inputs = table_of(c, s, compute("positions", {place, Axis("t", 1)}, nearest(c, s, place)));
  } else {
    using Filter = ops::Interpolation::Filter;
    const ops::Interpolation interpolation = {
        mode == Mode::linear ? Filter::linear : Filter::cubic, c.attributes().real("cubic_coeff_a", -0.75),
        flag(c, "antialias") ? std::max(1 / constant_scale(s), 1.0) : 1, flag(c, "exclude_outside")};
    inputs = table_of(c, s, ops::interpolation_table(coordinates_of(c, s), s.from, x.dtype(), interpolation));
  }
  const std::vector<Dim> table = inputs[0].type().shape;
  inputs.insert(inputs.begin(), x);
  return c.apply(ops::resample(x.type(), static_cast<int64_t>(s.axis), table[0], table[1]->integer), inputs);
}

// Where the coordinates along that axis lie in the image.
Value within_image(Call c, const Value& x, const Scaling& s) {
  const Tensor coordinates = coordinates_of(c, s);
  const Axis place("i", s.to);
  const Tensor within =
      compute("within", place, coordinates(place) >= 0 && coordinates(place) <= cast(f64, s.from - 1));
  return along_axis(table_of(c, s, within), s.axis, x.rank(), c.name());
}

Values resize(Call c) {
  const auto mode = static_cast<Mode>(c.attributes().choice("mode", {"nearest", "linear", "cubic"}));
  const Value& x = c.input(0);
  const bool through_floats = mode != Mode::nearest && !is_float(x.dtype());
  Value y = through_floats ? convert(c, x, f64) : x;
  std::vector<Value> inside;
  for (const Scaling& s : scalings(c)) {
    if (ir::same(s.from, s.to) && s.scale == 1 && s.crop_start == 0 && s.crop_end == 1) continue;
    const std::string refusal =
        fmt::format("axis {} of {} cannot be resized, since it is empty", s.axis, type_text(x));
    if (s.from.as_integer() == 0 && s.to.as_integer() > 0) fail("{}", refusal);
    c.require(s.from > 0 || s.to == 0, refusal);
    if (s.from.as_integer() == 0) continue;
    if (s.to.as_integer() > max_known_elements)
      fail("an axis is resized to at most {} elements, not {}", max_known_elements, s.to->integer);
    if (mapping(c) == Mapping::tf_crop_and_resize) inside.push_back(within_image(c, y, s));
    y = resized(c, y, s, mode);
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
