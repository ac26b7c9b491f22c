// Defines sampling as a sum over taps, whose positions and weights are found once for all channels.

#include "weft/operators/signal/sampling.h"

#include "weft/operators/authoring/defining.h"
#include "weft/operators/authoring/sliding.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

using Filter = Sampling::Filter;
using Border = Sampling::Border;

// Keys' filter, with the slope that PyTorch and OpenCV use.
Expr cubic_weight(const Expr& distance) {
  constexpr double a = -0.75;
  return select(distance <= 1, ((a + 2) * distance - (a + 3)) * distance * distance + 1,
                ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a);
}

// The pixel that stands for `position`, or -1.
Expr within(const Expr& position, const Dim& extent, const Sampling& how) {
  if (how.border == Border::zeros) return select(position >= 0 && position < extent, position, -1);
  if (how.border == Border::edge) return clamp(position, 0, extent - 1);
  const Expr period = how.align_corners ? 2 * extent - 2 : 2 * extent, phase = position % period;
  return select(phase < extent, phase, period - phase - (how.align_corners ? 0 : 1));
}

/// The taps along each spatial axis of an image, for points that `axes` count.
class Taps {
 public:
  Taps(const Tensor& image, const Axes& axes, const std::vector<Expr>& coordinates, const Sampling& how)
      : image_(image) {
    const int count = how.filter == Filter::nearest ? 1 : how.filter == Filter::linear ? 2 : 4;
    const int before = (count - 1) / 2;
    constexpr double farthest = 0x1p30;
    for (const Expr& coordinate : coordinates) {
      const size_t axis = taps_.size();
      const Axis tap("tap", count);
      Axes at = axes;
      at.insert(at.begin(), tap);
      const Expr base = count == 1 ? round(coordinate) : floor(coordinate);
      const Expr position = cast(i32, clamp(base, -farthest, farthest)) + (tap - before);
      const Expr distance = abs(coordinate - base - cast(base.dtype(), tap - before));
      taps_.emplace_back(fmt::format("tap{}", axis), count);
      positions_.push_back(
          compute(fmt::format("position{}", axis), at, within(position, image.dim(axis + 2), how)));
      if (count > 1)
        weights_.push_back(
            compute(fmt::format("weight{}", axis), at, count == 2 ? 1 - distance : cubic_weight(distance)));
    }
  }

  /// The stage `name`, in which the element at `axes` is the image at one point.
  [[nodiscard]] Tensor read(const std::string& name, const Axes& axes, const Indices& point) const {
    Indices pixel = {axes[0], axes[1]};
    Expr is_inside = true, weight;
    for (size_t axis = 0; axis < taps_.size(); ++axis) {
      Indices at = point;
      at.insert(at.begin(), weights_.empty() ? Expr(0) : Expr(taps_[axis]));
      is_inside = is_inside && positions_[axis](at) >= 0;
      pixel.push_back(clamp(positions_[axis](at), 0, image_.dim(axis + 2) - 1));
      if (!weights_.empty()) weight = axis == 0 ? weights_[axis](at) : weight * weights_[axis](at);
    }
    const Expr zero = constant(image_.dtype(), 0);
    if (weights_.empty()) return compute(name, axes, select(is_inside, image_(pixel), zero));
    return compute(name, axes,
                   sum(select(is_inside, image_(pixel) * cast(image_.dtype(), weight), zero), taps_));
  }

 private:
  Tensor image_;
  Axes taps_;
  std::vector<Tensor> positions_, weights_;
};

// Part `axis` of the position `flat` in a block of that shape.
Expr part_of(const Expr& flat, const Shape& shape, size_t axis) {
  return flat / Dim(element_count({shape.begin() + static_cast<ptrdiff_t>(axis) + 1, shape.end()})) %
         Dim(shape[axis]);
}

}  // namespace

Operator grid_sample(const SymbolicType& x, const SymbolicType& grid, const Sampling& sampling) {
  require_float("grid_sample", grid);
  if (sampling.filter != Filter::nearest) require_float("grid_sample", x);
  if (x.rank() < 3 || grid.rank() != 3 || grid.shape[2].as_integer() != x.rank() - 2)
    fail("grid_sample cannot read {} at the points {}", to_string(x), to_string(grid));
  const Tensor image = declare("x", x),
               points = input("grid", grid.dtype, {x.shape[0], grid.shape[1], grid.shape[2]});
  const Axis n("n", x.shape[0]), c("c", x.shape[1]), place("place", grid.shape[1]);
  std::vector<Expr> coordinates;
  for (size_t axis = 2; axis < x.rank(); ++axis) {
    const Expr from_rim = points(n, place, x.rank() - 1 - axis) + 1, extent = cast(grid.dtype, x.shape[axis]);
    coordinates.push_back(sampling.align_corners ? from_rim / 2 * (extent - 1) : (from_rim * extent - 1) / 2);
  }
  return Operator("grid_sample", {image, points},
                  Taps(image, {n, place}, coordinates, sampling).read("y", {n, c, place}, {n, place}));
}

Operator deformed_patches(const SymbolicType& x, const Shape& kernel, const Window& window, int64_t groups,
                          bool has_mask) {
  require_float("deformed_patches", x);
  const Slides slides = slides_of(window, kernel);
  const int64_t channels = x.rank() == kernel.size() + 2 ? x.shape[1].as_integer().value_or(0) : 0;
  if (kernel.empty() || channels == 0 || groups < 1 || channels % groups != 0)
    fail("a kernel of {} with {} groups of offsets does not fit {}", to_string(kernel), groups, to_string(x));
  std::vector<Dim> shape = {x.shape[0], groups, element_count(kernel)};
  for (size_t axis = 0; axis < slides.size(); ++axis) shape.push_back(slides[axis].places(x.shape[axis + 2]));
  const Axes points = axes_for(shape);
  const Tensor image = declare("x", x), mask = input("mask", x.dtype, shape);
  shape.insert(shape.begin() + 3, Dim(kernel.size()));
  const Tensor offsets = input("offsets", x.dtype, shape);

  std::vector<Expr> coordinates;
  for (size_t axis = 0; axis < slides.size(); ++axis) {
    Indices at = indices_of(points);
    at.insert(at.begin() + 3, Dim(axis));
    const Slide& slide = slides[axis];
    const Expr plain = points[3 + axis] * slide.stride + part_of(points[2], kernel, axis) * slide.dilation -
                       slide.pad_before;
    coordinates.push_back(cast(x.dtype, plain) + offsets(at));
  }
  Axes axes = points;
  axes[1] = Axis("c", channels);
  Indices point = indices_of(points);
  point[1] = axes[1] / (channels / groups);
  const Tensor read = Taps(image, points, coordinates, {}).read(has_mask ? "read" : "y", axes, point);
  if (!has_mask) return Operator("deformed_patches", {image, offsets}, read);
  return Operator("deformed_patches", {image, offsets, mask}, compute("y", axes, read(axes) * mask(point)));
}

Operator add_patches(const SymbolicType& x, const Extents& image, const Shape& kernel, const Window& window) {
  const Slides slides = slides_of(window, kernel);
  const int64_t taps = element_count(kernel), rows = x.rank() == 3 ? x.shape[1].as_integer().value_or(0) : 0;
  if (kernel.empty() || image.size() != kernel.size() || taps == 0 || rows == 0 || rows % taps != 0)
    fail("{} is not patches of {} from an image of {}", to_string(x), to_string(kernel), to_string(image));
  std::vector<Dim> shape = image;
  shape.insert(shape.begin(), {x.shape[0], rows / taps});
  const Axes axes = axes_for(shape), within_patch = axes_for(to_dims(kernel), "r");
  Expr row = axes[1], column = Dim(0), is_covered = true;
  std::vector<Dim> places;
  for (size_t axis = 0; axis < slides.size(); ++axis) {
    const Slide& slide = slides[axis];
    const Dim& count = places.emplace_back(slide.places(image[axis]));
    const Expr start = axes[axis + 2] + slide.pad_before - within_patch[axis] * slide.dilation;
    is_covered = is_covered && start >= 0 && start % slide.stride == 0 && start / slide.stride < count;
    row = row * slide.size + within_patch[axis];
    column = column * count + start / slide.stride;
  }
  const Tensor patches = input("x", x.dtype, {x.shape[0], rows, volume(places)});
  return define_with_sizes(
      "add_patches", patches,
      compute("y", axes, sum(select(is_covered, patches(axes[0], row, column), 0), within_patch)),
      {image.begin(), image.end()});
}

}  // namespace weft::ops
