// Schedules a fused 1x1 and depthwise convolution. The expanded image is made a row at a time, just ahead of
// the depthwise rows that read it, so it never leaves the L2 cache.

#include "weft/operators/expanded_depthwise.h"

#include "recipes.h"

namespace weft::recipes {

std::optional<Plan> expanded_depthwise(const Operator& op, const Target& target, Knobs& knobs) {
  const ops::Conv2d expand = ops::expansion_of(op);
  const ops::Conv2d depthwise = ops::depthwise_of(op);
  const std::vector<Dim> expanded = expand.result_nhwc();
  constexpr TileLimits tile_limits = {.rows = 14};
  const RegisterTile tile = choose_tile(target, expand.image.dtype, tiled_extent(expanded[2]),
                                        expand.weights[0], tile_limits, knobs);
  const RegisterTile pixels = depthwise_tile(depthwise, target, knobs, "depthwise_pixels");
  const Operator variant = ops::expanded_depthwise_packed(op, tile.columns());

  // Each band of rows recomputes what it shares with the one above, so use only as many as the threads need.
  const bool has_enough_images = expanded[0].as_integer().value_or(1) % target.threads == 0;
  const int bands = knobs.choose("bands", {1, 2, 4, 8}, has_enough_images ? 1 : target.threads);
  const std::optional<int64_t> height = depthwise.result_nhwc()[1].as_integer();
  Schedule schedule = (height ? Schedule().split("y", "h", static_cast<int>(parts(*height, bands)))
                              : Schedule().split_into("y", "h", bands))
                          .fuse("y", {"n", "h.outer"}, "band")
                          .fuse("y", {"h.inner"}, "row")
                          .then(depthwise_row(depthwise, pixels))
                          .then(depthwise_padding(depthwise, pixels, variant))
                          .store_at("expanded", "y", "band")
                          .compute_at("expanded", "y", "row")
                          .bound("expanded", "w")
                          .bound("expanded", "c")
                          .tile("expanded", {"c", "w"}, {tile.columns(), tile.rows})
                          .reorder("expanded", {"h", "c.outer", "w.outer", "w.inner", "c.inner"})
                          .then(tile.spread("expanded", "w.inner", "c.inner"))
                          .compute_at("product", "expanded", "w.outer")
                          .store_in_registers("product")
                          .reorder("product", {"k", "w", "c"})
                          .unroll("product", "k", knobs.choose("unroll", {1, 2, 4, 8}, tile.usual_unroll()))
                          .then(tile.spread("product", "w", "c"));
  if (target.threads > 1) schedule = schedule.parallel("y", "band");
  return Plan{
      variant,
      schedule,
      {{1, ops::pack_pointwise(expand, tile.columns())}, {2, ops::conv2d_depthwise(depthwise).pack_weights}}};
}

}  // namespace weft::recipes
