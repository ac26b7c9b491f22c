// Converts GridSample, DeformConv and Col2Im.

#include "weft/operators/signal/sampling.h"

#include "converters/converters.h"
#include "weft/graph/building.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

// The first two extents of `x`, and then `places`.
std::vector<Dim> image_shape(const Value& x, std::vector<Dim> places) {
  places.insert(places.begin(), x.extents().begin(), x.extents().begin() + 2);
  return places;
}

Values grid_sample(Call c) {
  const Value &x = c.input(0), &grid = c.input(1);
  if (grid.rank() < 3 || grid.rank() != x.rank())
    fail("it cannot read {} at the points {}", type_text(x), type_text(grid));
  // Opset 20 renamed the filters, and models have both spellings.
  const size_t filter = c.attributes().choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const ops::Sampling sampling = {static_cast<ops::Sampling::Filter>(filter < 3 ? filter : (filter - 3) * 2),
                                  static_cast<ops::Sampling::Border>(c.attributes().choice(
                                      "padding_mode", {"zeros", "border", "reflection"})),
                                  flag(c, "align_corners")};
  const std::vector<Dim> places(grid.extents().begin() + 1, grid.extents().end() - 1);
  const Value points = reshape(c, grid, {grid.extents()[0], volume(places), grid.extents().back()});
  return reshape(c, c.apply(ops::grid_sample(x.type(), points.type(), sampling), {x, points}),
                 image_shape(x, places));
}

Values deform_conv(Call c) {
  const Value &x = c.input(0), &w = c.input(1);
  const ops::Slides slides = convolution_window(c, w);
  const Shape weights = w.type().fixed().shape, kernel(weights.begin() + 2, weights.end());
  const int64_t groups = c.attributes().integer("group", 1),
                offset_groups = c.attributes().integer("offset_group", 1);
  if (groups < 1 || groups > weights[0] || weights[0] % groups != 0 ||
      x.extents()[1].as_integer() != weights[1] * groups)
    fail("the weights {} in {} groups do not fit {}", type_text(w), groups, type_text(x));
  const Operator op =
      ops::deformed_patches(x.type(), kernel, ops::window_of(slides), offset_groups, c.has_input(4));

  Values inputs = x;
  for (const size_t input : {2, 4}) {
    if (input == 2 || c.has_input(input))
      inputs.push_back(reshape(c, c.input(input), op.inputs()[inputs.size()].shape()));
  }
  const Value patches = c.apply(op, inputs);
  const std::vector<Dim> places(patches.extents().begin() + 3, patches.extents().end());
  const Dim depth = weights[1] * element_count(kernel);
  const Value sums = matrix_product(c, reshape(c, w, {groups, weights[0] / groups, depth}),
                                    reshape(c, patches, {x.extents()[0], groups, depth, volume(places)}));
  std::vector<Dim> shape = image_shape(x, places);
  shape[1] = weights[0];
  const Value y = reshape(c, sums, shape);
  return c.has_input(3) ? map(c, "add", {y, along_axis(c.input(3), 1, y.rank(), c.name())}) : y;
}

Values col2im(Call c) {
  const Shape kernel = c.integers(2);
  std::vector<Dim> image = c.extents(1);
  for (Dim& extent : image) extent = as_extent(extent);
  return c.apply(
      ops::add_patches(c.input(0).type(), image, kernel, ops::window_of(written_window(c, kernel))),
      {c.input(0)});
}

}  // namespace

Family sampling_family() {
  return {{"GridSample", grid_sample}, {"DeformConv", deform_conv}, {"Col2Im", col2im}};
}

}  // namespace weft::onnx_import
