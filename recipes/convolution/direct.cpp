// Schedules a convolution as a tiled product of pixels with panels of filters, and estimates its cycles.

#include <algorithm>

#include "recipes.h"

namespace weft::recipes {
namespace {

using ops::Layout;

// In a tile that may cross the end of a row, each pixel needs an address register.
TileLimits most_pixels(const ops::Conv2d& conv) { return {conv.is_pointwise() ? 14 : 7}; }

Schedule padded_copy(const ops::Conv2d& conv, const Target& target, bool parallel) {
  const int lanes = target.lanes(conv.image.dtype);
  Schedule schedule = Schedule().compute_at("padded", "y", "block");
  if (conv.input_layout == Layout::nhwc) {
    schedule = schedule.vectorize("padded", "c", lanes).partition("padded", "w");
  } else {
    schedule = schedule.vectorize("padded", "w", lanes).partition("padded", "w.outer");
  }
  return parallel ? schedule.parallel("padded", conv.input_layout == Layout::nhwc ? "h" : "c") : schedule;
}

}  // namespace

double direct_cycles(const ops::Conv2d& conv, const Target& target) {
  const Shape result = conv.result_nhwc();
  const int64_t pixels = result[1] * result[2];
  const int64_t depth = conv.weights[1] * conv.weights[2] * conv.weights[3];
  const double step =
      best_tile(target, conv.image.dtype, pixels, result[3], most_pixels(conv)).cycles(pixels, result[3]);
  return with_streaming(step * static_cast<double>(result[0] * depth),
                        depth * result[3] * size_in_bytes(conv.image.dtype));
}

Schedule direct_loops(const RegisterTile& tile, const Blocking& blocking, int64_t filters, bool pointwise) {
  using Names = std::vector<std::string>;
  return Schedule()
      .reorder("y", {"n", "h", "w", "c"})
      .fuse("y", pointwise ? Names{"h", "w"} : Names{"h"}, "rows")
      .split("y", "rows", blocking.rows)
      .fuse("y", pointwise ? Names{"rows.inner"} : Names{"rows.inner", "w"}, "pixels")
      .fuse("y", {"n", "rows.outer"}, "block")
      .split("y", "pixels", tile.rows)
      .split("y", "c", static_cast<int>(filters))
      .split("y", "c.inner", tile.columns())
      .reorder("y", {"c.outer", "c.inner.outer", "pixels.outer", "pixels.inner", "c.inner.inner"})
      .fuse("y", {"c.outer", "c.inner.outer"}, "panel")
      .then(tile.spread("y", "pixels.inner", "c.inner.inner"))
      .compute_at("sum", "y", "pixels.outer");
}

Plan direct_conv2d(const ops::Conv2d& conv, const Target& target, Knobs& knobs) {
  const Shape image = conv.image_nhwc();
  const Shape result = conv.result_nhwc();
  const int64_t filters = result[3] / conv.groups;
  const int64_t pixels = result[1] * result[2];
  const int bytes = size_in_bytes(conv.image.dtype);
  const RegisterTile tile = choose_tile(target, conv.image.dtype, pixels, filters, most_pixels(conv), knobs);

  // Blocks are whole rows of the image, unless its rows mean nothing.
  const bool pointwise = conv.is_pointwise();
  const Blocking blocking = choose_blocking(
      {.images = result[0],
       .rows = pointwise ? pixels : result[1],
       .row_multiple = pointwise ? tile.rows : 1,

       .row_bytes =
           image[3] * bytes * (pointwise ? 1 : image[2] * std::min(conv.window.strides[0], conv.weights[2])),
       .panels = conv.groups * parts(filters, tile.columns()),
       .weight_bytes = element_count(conv.weights) * bytes,
       .multiply_adds = result[0] * std::max<int64_t>(pixels, 8) * element_count(conv.weights)},
      target, knobs);

  Schedule schedule = direct_loops(tile, blocking, filters, pointwise)
                          .store_in_registers("sum")
                          .reorder("sum", {"kh", "kw", "k", "pixel", "c"})
                          .then(tile.spread("sum", "pixel", "c"));

  const int unroll = knobs.choose("unroll", {1, 2, 4, 8}, 4);
  const int64_t few_steps = 24;
  if (conv.weights[1] * conv.weights[2] <= few_steps) {
    // Unrolled along a row, neighbouring pixels would share loads, which LLVM keeps in registers that it then
    // spills.
    schedule = schedule.reorder("sum", {"kw", "kh"}).unroll("sum", "kh").unroll("sum", "k");
  } else if (conv.input_layout == Layout::nhwc && conv.groups == 1 && conv.window.dilations[1] == 1) {
    // The pixels under one row of the window lie side by side, which makes one long loop.
    schedule = schedule.fuse("sum", {"kw", "k"}, "along_row").unroll("sum", "along_row", unroll);
  } else {
    schedule = schedule.unroll("sum", "k", unroll);
  }
  if (blocking.prefetches) schedule = schedule.prefetch("y", "panel", "w", 1);
  if (blocking.parallel_blocks) schedule = schedule.parallel("y", "block");
  if (blocking.parallel_panels) schedule = schedule.parallel("y", "panel");

  const ops::PackedVariant variant = ops::conv2d_direct(conv, tile.columns());
  if (has_stage(variant.op, "padded"))
    schedule = schedule.then(padded_copy(conv, target, blocking.parallel_panels));
  return packed_plan(variant, schedule);
}

}  // namespace weft::recipes
