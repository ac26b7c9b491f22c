#include <algorithm>

#include "recipes/recipes.h"

namespace weft::recipes {

// A few pixels of one row share their taps and most of their inputs. Channels run inside that, so that the
// tests for padding are made once for all of them.
Schedule depthwise_loops(const ops::Conv2d& conv, const RegisterTile& tile, const Target& target) {
  Schedule schedule = Schedule()
                          .reorder("y", {"n", "h", "w", "c"})
                          .fuse("y", {"n", "h"}, "row")
                          .tile("y", {"w", "c"}, {tile.rows, tile.columns()})
                          .then(tile.spread("y", "w.inner", "c.inner"))
                          .compute_at("sum", "y", "c.outer")
                          .store_in_registers("sum")
                          .reorder("sum", {"kh", "kw", "w", "c"})
                          .then(tile.spread("sum", "w", "c"));
  const int64_t longest_unrolled = 11;
  if (conv.weights[3] <= longest_unrolled) schedule = schedule.unroll("sum", "kw");
  if (conv.weights[2] <= 3) schedule = schedule.unroll("sum", "kh");
  const int64_t work = element_count(conv.result_nhwc()) * conv.weights[2] * conv.weights[3];
  if (target.threads > 1 && work >= least_parallel_work) schedule = schedule.parallel("y", "row");
  return schedule;
}

Plan depthwise_conv2d(const ops::Conv2d& conv, const Target& target, Knobs& knobs) {
  const Shape result = conv.result_nhwc();
  // Each pixel keeps a sum and an input in registers.
  const int64_t most_pixels = std::min(target.vector_registers() / 2 - 2, 8);
  const auto even_pixels = static_cast<int>(parts(result[2], parts(result[2], most_pixels)));
  const RegisterTile tile{knobs.choose("tile_rows", {2, 4, 6, 8, 12}, even_pixels), 1,
                          target.lanes(conv.image.dtype)};

  Schedule schedule = depthwise_loops(conv, tile, target);

  const ops::PackedVariant variant = ops::conv2d_depthwise(conv);
  if (has_stage(variant.op, "padded")) {
    // In a short row most tiles touch an edge, so each gets code of its own, with no test along the row.
    const bool is_short = parts(result[2], tile.rows) <= 4;
    schedule = schedule.compute_inline("padded");
    schedule =
        is_short ? schedule.unroll("y", "w.outer").partition("y", "row") : schedule.partition("y", "w.outer");
  }
  return packed_plan(variant, schedule);
}

}  // namespace weft::recipes
