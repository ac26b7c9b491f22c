// Schedules a convolution that is depthwise or has narrow groups: a few pixels of one row at a time, with
// vectors over channels.

#include <algorithm>

#include "recipes.h"

namespace weft::recipes {
namespace {

int64_t multiply_adds(const ops::Conv2d& conv) {
  return element_count(likely_result(conv)) * conv.weights[1] * conv.weights[2] * conv.weights[3];
}

}  // namespace

RegisterTile depthwise_tile(const ops::Conv2d& conv, const Target& target, Knobs& knobs,
                            const std::string& knob) {
  // Each pixel keeps a sum and an input in registers.
  constexpr int spare_registers = 4;
  constexpr int widest_tile = 8;
  const int most_pixels = std::min((target.vector_registers() - spare_registers) / 2, widest_tile);
  return {knobs.choose(knob, {2, 4, 6, 8, 12}, even_pixels(conv.result_nhwc()[2], most_pixels)), 1,
          target.lanes(conv.image.dtype)};
}

Schedule depthwise_rows(const ops::Conv2d& conv, const Target& target) {
  const Schedule schedule = Schedule().reorder("y", {"n", "h", "w", "c"}).fuse("y", {"n", "h"}, "row");
  return target.threads > 1 && multiply_adds(conv) >= least_parallel_work ? schedule.parallel("y", "row")
                                                                          : schedule;
}

// A few pixels of one row share their taps and most of their inputs. Channels run inside that, so that the
// tests for padding are made once for all of them.
Schedule depthwise_row(const ops::Conv2d& conv, const RegisterTile& tile, const std::string& channels) {
  Schedule schedule = Schedule()
                          .tile("y", {"w", channels}, {tile.rows, tile.columns()})
                          .then(tile.spread("y", "w.inner", channels + ".inner"))
                          .compute_at("sum", "y", channels + ".outer")
                          .store_in_registers("sum")
                          .reorder("sum", {"kh", "kw", "w", "c"})
                          .then(tile.spread("sum", "w", "c"));
  constexpr int64_t most_unrolled_columns = 11;
  constexpr int64_t most_unrolled_rows = 3;
  if (conv.weights[3] <= most_unrolled_columns) schedule = schedule.unroll("sum", "kw");
  return conv.weights[2] <= most_unrolled_rows && conv.weights[1] == 1 ? schedule.unroll("sum", "kh")
                                                                       : schedule;
}

Schedule depthwise_padding(const ops::Conv2d& conv, const RegisterTile& tile, const Operator& variant) {
  if (!has_stage(variant, "padded")) return {};
  // In a short row most tiles touch an edge, so each gets code of its own, with no test along the row.
  constexpr int64_t most_unrolled_tiles = 4;
  const bool is_short = parts(tiled_extent(conv.result_nhwc()[2]), tile.rows) <= most_unrolled_tiles;
  const Schedule schedule = Schedule().compute_inline("padded");
  if (is_short) return schedule.unroll("y", "w.outer");
  // Code of their own for the edges gains a few percent, and doubles the time to compile.
  constexpr int64_t least_partitioned_work = 1 << 21;
  return multiply_adds(conv) >= least_partitioned_work ? schedule.partition("y", "w.outer") : schedule;
}

Plan depthwise_conv2d(const ops::Conv2d& conv, const Target& target, Knobs& knobs) {
  const RegisterTile tile = depthwise_tile(conv, target, knobs, "tile_rows");
  const ops::PackedVariant variant = ops::conv2d_depthwise(conv);
  return packed_plan(variant, depthwise_rows(conv, target)
                                  .then(depthwise_row(conv, tile))
                                  .then(depthwise_padding(conv, tile, variant.op)));
}

bool has_narrow_groups(const ops::Conv2d& conv, const Target& target) {
  const int64_t size = conv.weights[1];
  const int lanes = target.lanes(conv.image.dtype);
  // A row of the window is unrolled for every channel of a group, and all that a tile spans is copied.
  const auto is_compact = [&](size_t axis) {
    constexpr int64_t most_taps = 5, widest_step = 3;
    return conv.weights[2 + axis] <= most_taps && conv.window.strides[axis] <= widest_step &&
           conv.window.dilations[axis] <= widest_step;
  };
  return conv.weights[0] == conv.groups * size && size < lanes && lanes % size == 0 &&
         conv.weights[0] % lanes == 0 && conv.input_layout == ops::Layout::nhwc && is_compact(0) &&
         is_compact(1);
}

Plan grouped_conv2d(const ops::Conv2d& conv, const Target& target, Knobs& knobs) {
  const RegisterTile tile = depthwise_tile(conv, target, knobs, "tile_rows");
  const ops::PackedVariant variant = ops::conv2d_grouped(conv);
  Schedule schedule = depthwise_rows(conv, target).then(depthwise_row(conv, tile)).unroll("sum", "k");
  // A load that tests for padding could not be shuffled.
  if (has_stage(variant.op, "padded")) {
    schedule = schedule.compute_at("padded", "y", "w.outer")
                   .vectorize("padded", "c", tile.lanes)
                   .partition("padded", "w");
  }
  return packed_plan(variant, schedule);
}

}  // namespace weft::recipes
