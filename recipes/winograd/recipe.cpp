// Schedules the transforms and products of a Winograd convolution, and estimates its cycles.

#include <algorithm>

#include "recipes.h"
#include "weft/dsl/facts.h"

namespace weft::recipes {
namespace {

constexpr TileLimits most_rows = {14};
constexpr int cache_line = 64;

struct Sizes {
  Sizes(const ops::Conv2d& conv, int tile)
      : result(likely_result(conv)),
        points(int64_t{tile + 2} * (tile + 2)),
        tile_rows(result[0] * parts(result[1], tile)),
        across(parts(result[2], tile)),
        bytes(size_in_bytes(conv.image.dtype)),
        weight_bytes(points * conv.weights[0] * conv.weights[1] * bytes) {}

  Shape result;
  int64_t points, tile_rows, across, bytes, weight_bytes;
};

// One half of a transform, for one vector of channels. Only a line of points is unrolled. All of them would
// not fit in registers, and would take a fifth of a network's compile.
Schedule transform_loops(const std::string& stage, const std::string& line, const std::string& point,
                         int lanes) {
  return Schedule()
      .vectorize(stage, "c", lanes)
      .reorder(stage, {"c.outer", line, point, "c.inner"})
      .unroll(stage, point);
}

// Finds the uneven tiles of each block, and computes those directly, a row of one vector at a time.
Schedule direct_where_uneven(int lanes) {
  return Schedule()
      .compute_at("uneven", "y", "tiles.outer")
      .compute_at("largest", "uneven", "t")
      .vectorize("largest", "k", lanes)
      .reorder("largest", {"k.outer", "a", "b", "k.inner"})
      .unroll("largest", "b")
      .compute_at("probe", "uneven", "t")
      .vectorize("probe", "k", lanes)
      .unswitch("y", "c.inner.outer")
      .compute_at("direct", "y", "c.inner.outer")
      .cache_write("direct", "direct_row")
      .vectorize("direct", "c")
      .unroll("direct", "b")
      .compute_at("direct_row", "direct", "a")
      .store_in_registers("direct_row")
      .reorder("direct_row", {"kh", "kw", "k", "b", "c"})
      .unroll("direct_row", "b")
      .vectorize("direct_row", "c")
      .compute_at("taps", "direct", "t")
      .reorder("taps", {"k", "kh", "kw", "c"})
      .vectorize("taps", "c");
}

// A channels-first image is transposed once for each block. Each tile would otherwise gather all its pixels.
// Where a block may start anywhere in a row, the whole image is transposed first.
Schedule transposed_image(int lanes, const Blocking& blocking, bool is_open) {
  const Schedule schedule = (is_open ? Schedule() : Schedule().compute_at("padded", "y", "tiles.outer"))
                                .vectorize("padded", "c", lanes)
                                .reorder("padded", {"c.outer", "w"})
                                .partition("padded", "w");
  const bool is_parallel = blocking.parallel_panels || (is_open && blocking.parallel_blocks);
  return is_parallel ? schedule.parallel("padded", "h") : schedule;
}

}  // namespace

bool has_known_tiles(const ops::Conv2d& conv) {
  const auto grows = [&](size_t axis) {
    return Facts().proves(conv.result_nhwc()[axis] > conv.image_nhwc()[axis]);
  };
  return conv.image.is_fixed() || !(grows(1) || grows(2));
}

double winograd_cycles(const ops::Conv2d& conv, int tile, const Target& target) {
  const Sizes sizes(conv, tile);
  const int64_t tiles = sizes.tile_rows * sizes.across;
  const int64_t filters = conv.weights[0];
  const double step = best_tile(target, conv.image.dtype, tiles, filters, most_rows).cycles(tiles, filters);
  const int lanes = target.lanes(conv.image.dtype);
  const int64_t transformed_vectors =
      tiles * sizes.points * (parts(conv.weights[1], lanes) + parts(filters, lanes));
  constexpr double cycles_a_vector = 6;
  return with_streaming(step * static_cast<double>(sizes.points * conv.weights[1]), sizes.weight_bytes) +
         cycles_a_vector * static_cast<double>(transformed_vectors);
}

Blocking winograd_blocking(const ops::Conv2d& conv, int size, const RegisterTile& tile, int64_t tile_bytes,
                           const Target& target, Knobs& knobs) {
  const Sizes sizes(conv, size);
  const int64_t tiles = sizes.tile_rows * sizes.across;
  const bool is_open = !conv.image.is_fixed();
  // A block is whole rows of the image, or else, where those may have any length, whole register tiles.
  const int64_t unit = is_open ? 1 : sizes.across;
  // Fewer tiles than this leave the core waiting for weights. The wider its vectors, the more it takes.
  const int64_t streaming_tiles = 7 * target.lanes(f32) / 2;
  Blocking blocking =
      choose_blocking({.rows = tiles / unit,
                       .row_multiple = is_open ? tile.rows : 1,
                       .row_bytes = unit * tile_bytes,
                       .panels = parts(conv.weights[0], tile.columns()),
                       .weight_bytes = conv.weights[0] * tile_bytes,
                       .multiply_adds = tiles * sizes.points * conv.weights[0] * conv.weights[1],
                       .is_open = is_open,
                       .least_streaming_rows = parts(streaming_tiles, unit)},
                      target, knobs);
  blocking.rows *= static_cast<int>(unit);
  return blocking;
}

Schedule winograd_loops(int size, const RegisterTile& tile, int block, int input_lanes) {
  return Schedule()
      .reorder("y", {"n", "h", "w", "c"})
      .tile("y", {"h", "w", "c"}, {size, size, tile.columns()})
      .guard_tail("y", "h")
      .guard_tail("y", "w")
      .fuse("y", {"n", "h.outer", "w.outer"}, "tiles")
      .split("y", "tiles", block)
      .vectorize("y", "c.inner", tile.lanes)
      .reorder("y", {"c.outer", "tiles.inner", "c.inner.outer", "h.inner", "w.inner"})
      .unroll("y", "w.inner")
      .compute_at("half_out", "y", "c.inner.outer")
      .then(transform_loops("half_out", "b", "a", tile.lanes))
      // One panel of filters for the whole block, a point at a time.
      .compute_at("product", "y", "c.outer")
      .split("product", "t", tile.rows)
      .reorder("product", {"a", "b", "t.outer", "t.inner", "c"})
      .fuse("product", {"a", "b"}, "point")
      .then(tile.spread("product", "t.inner", "c"))
      .compute_at("sum", "product", "t.outer")
      .compute_at("in", "y", "tiles.outer")
      .storage_order("in", {"a", "b", "t", "c"})
      .then(transform_loops("in", "a", "b", input_lanes))
      .compute_at("half_in", "in", "c.outer")
      .then(transform_loops("half_in", "b", "a", input_lanes));
}

Plan winograd_conv2d(const ops::Conv2d& conv, int tile, const Target& target, Knobs& knobs) {
  const Sizes sizes(conv, tile);
  const int64_t channels = conv.weights[1];
  const int64_t tiles = sizes.tile_rows * sizes.across;
  const int lanes = target.lanes(conv.image.dtype);
  const bool is_open = !conv.image.is_fixed();
  const RegisterTile usual =
      best_tile(target, conv.image.dtype, is_open ? any_extent : tiles, conv.weights[0], most_rows);
  const Blocking blocking =
      winograd_blocking(conv, tile, usual, sizes.points * channels * sizes.bytes, target, knobs);
  const RegisterTile product = choose_tile(target, conv.image.dtype, is_open ? any_extent : blocking.rows,
                                           conv.weights[0], most_rows, knobs);

  Schedule schedule = winograd_loops(tile, product, blocking.rows, lanes)
                          .store_in_registers("sum")
                          .reorder("sum", {"k", "t", "c"})
                          .unroll("sum", "k", knobs.choose("unroll", {1, 2, 4, 8}, product.usual_unroll()))
                          .then(product.spread("sum", "t", "c"))
                          .then(direct_where_uneven(lanes));
  // Rows a power of two apart would fall in the same few cache sets.
  const int64_t padded_channels = channels + cache_line / sizes.bytes;
  constexpr int64_t aliasing_stride = 4 * int64_t{cache_line};
  constexpr int64_t largest_multiple = 4096;  // The most that `align_storage` takes.
  if (channels * sizes.bytes % aliasing_stride == 0 && padded_channels <= largest_multiple) {
    schedule = schedule.align_storage("in", "c", static_cast<int>(padded_channels));
  }
  if (blocking.prefetches) schedule = schedule.prefetch("product", "point", "w", 1);
  if (blocking.parallel_blocks) schedule = schedule.parallel("y", "tiles.outer");
  if (blocking.parallel_panels)
    schedule = schedule.parallel("y", "c.outer").parallel("in", "t").parallel("uneven", "t");

  const ops::PackedVariant variant = ops::conv2d_winograd(conv, tile, product.columns());
  if (conv.input_layout == ops::Layout::nchw) {
    schedule = schedule.then(transposed_image(lanes, blocking, is_open));
  } else if (has_stage(variant.op, "padded")) {
    schedule = schedule.compute_inline("padded");
  }
  return packed_plan(variant, schedule);
}

}  // namespace weft::recipes
