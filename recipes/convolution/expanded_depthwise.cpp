// Schedules a fused 1x1 and depthwise convolution, so that the expanded image never leaves the L2 cache. It
// is made a panel of channels at a time, or a row at a time, just ahead of the depthwise rows that read it.

#include "weft/operators/expanded_depthwise.h"

#include "recipes.h"

namespace weft {

bool ops::expands_by_panels(const Conv2d& expand, const Target& target) {
  constexpr int64_t usual_panel = 48;
  const Shape image = recipes::likely_result(expand);
  return image[3] >= 2 * usual_panel &&
         image[1] * image[2] * (expand.weights[1] + usual_panel) * size_in_bytes(expand.image.dtype) <=
             target.caches.l2;
}

namespace recipes {
namespace {

// Each band of rows recomputes what it shares with the one above, so use only as many as the threads need.
// They may share out panels instead, but then the next layer reads half of its input from another core.
int usual_bands(const ops::Conv2d& expand, const ops::Conv2d& depthwise, bool by_panels,
                const Target& target) {
  if (expand.image.shape[0].as_integer().value_or(1) % target.threads == 0) return 1;
  constexpr int64_t most_repeated_steps = 16;  // On average, for an element of the expanded image.
  const int64_t repeated_rows =
      (target.threads - 1) * (depthwise.weights[2] - 1) * depthwise.window.dilations[0];
  const bool is_cheap = repeated_rows * expand.weights[1] <= most_repeated_steps * likely_result(expand)[1];
  return by_panels && !is_cheap ? 1 : target.threads;
}

Schedule in_bands(const ops::Conv2d& depthwise, int bands) {
  const std::optional<int64_t> height = depthwise.result_nhwc()[1].as_integer();
  return height ? Schedule().split("y", "h", static_cast<int>(parts(*height, bands)))
                : Schedule().split_into("y", "h", bands);
}

Schedule panel_by_panel(const ops::Conv2d& depthwise, const RegisterTile& tile, const RegisterTile& pixels) {
  return Schedule()
      .guard_tail("y", "h")
      .split("y", "c", tile.columns())
      .reorder("y", {"c.outer", "h.inner", "w", "c.inner"})
      .fuse("y", {"n", "h.outer", "c.outer"}, "task")
      .fuse("y", {"h.inner"}, "row")
      .then(depthwise_row(depthwise, pixels, "c.inner"))
      .compute_at("expanded", "y", "task")
      .bound("expanded", "w")
      .split("expanded", "w", tile.rows)
      .then(tile.spread("expanded", "w.inner", "c"))
      .prefetch("y", "task", "w", 1);
}

Schedule row_by_row(const ops::Conv2d& depthwise, const RegisterTile& tile, const RegisterTile& pixels) {
  return Schedule()
      .fuse("y", {"n", "h.outer"}, "task")
      .fuse("y", {"h.inner"}, "row")
      .then(depthwise_row(depthwise, pixels))
      .store_at("expanded", "y", "task")
      .compute_at("expanded", "y", "row")
      .bound("expanded", "w")
      .bound("expanded", "c")
      .tile("expanded", {"c", "w"}, {tile.columns(), tile.rows})
      .reorder("expanded", {"h", "c.outer", "w.outer", "w.inner", "c.inner"})
      .then(tile.spread("expanded", "w.inner", "c.inner"));
}

}  // namespace

std::optional<Plan> expanded_depthwise(const Operator& op, const Target& target, Knobs& knobs) {
  const ops::Conv2d expand = ops::expansion_of(op);
  const ops::Conv2d depthwise = ops::depthwise_of(op);
  constexpr TileLimits tile_limits = {.rows = 14};
  const RegisterTile tile = choose_tile(target, expand.image.dtype, tiled_extent(expand.result_nhwc()[2]),
                                        expand.weights[0], tile_limits, knobs);
  const RegisterTile pixels = depthwise_tile(depthwise, target, knobs, "depthwise_pixels");
  const Operator variant = ops::expanded_depthwise_packed(op, tile.columns());
  const bool by_panels =
      knobs.choose("by_panels", {0, 1}, ops::expands_by_panels(expand, target) ? 1 : 0) == 1;
  const int bands = knobs.choose("bands", {1, 2, 4, 8}, usual_bands(expand, depthwise, by_panels, target));

  Schedule schedule = in_bands(depthwise, bands)
                          .then((by_panels ? panel_by_panel : row_by_row)(depthwise, tile, pixels))
                          .then(depthwise_padding(depthwise, pixels, variant))
                          .compute_at("product", "expanded", "w.outer")
                          .store_in_registers("product")
                          .reorder("product", {"k", "w", "c"})
                          .unroll("product", "k", knobs.choose("unroll", {1, 2, 4, 8}, tile.usual_unroll()))
                          .then(tile.spread("product", "w", "c"));
  if (target.threads > 1) schedule = schedule.parallel("y", "task");
  return Plan{
      variant,
      schedule,
      {{1, ops::pack_pointwise(expand, tile.columns())}, {2, ops::conv2d_depthwise(depthwise).pack_weights}}};
}

}  // namespace recipes
}  // namespace weft
