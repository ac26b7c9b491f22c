// Schedules the integer convolution and dense layer around the target's dot-product instruction.

#include "integer/recipe.h"

#include <algorithm>

#include "recipes.h"
#include "weft/recipes/integer_variants.h"

namespace weft::recipes {
namespace {

using ops::IntegerPacking;
using ops::IntegerWeights;
using ops::Layout;

constexpr int most_tile_rows = 14;
// In a tile that may cross the end of a row, each pixel needs an address register.
constexpr int most_tile_pixels = 7;
// A product with fewer rows counts as this many when its work is weighed for threads.
constexpr int64_t least_counted_rows = 8;

bool is_x86(const Target& target) { return !is_arm(target.instructions); }

// The densest operands for which the target has an exact instruction.
IntegerPacking choose_operands(const Operator& op, int64_t rows, const Target& target, Knobs& knobs) {
  const IntegerWeights weights = ops::integer_weights(op);
  if (weights != IntegerWeights::nine_bits) {
    if (has_vnni(target)) return {u8, i8, 4};
    if (target.instructions == InstructionSet::neon_dot) return {i8, i8, 4};
    if (is_x86(target) && weights == IntegerWeights::seven_bits && knobs.choose("bytes", {0, 1}, 1) == 1) {
      return {u8, i8, 4};
    }
  }
  // With few rows to share them, reading weights takes longer than widening them.
  constexpr int64_t few_rows = 16;
  const bool widens = weights == IntegerWeights::nine_bits ||
                      knobs.choose("wide_weights", {0, 1}, rows < few_rows ? 0 : 1) == 1;
  return {i16, widens ? i16 : i8, is_x86(target) ? 2 : 1};
}

// The targets with 16 registers have no one instruction that multiplies and adds. There the product needs a
// register too, and bytes need another for a vector of ones.
RegisterTile choose_integer_tile(const IntegerPacking& packing, const Target& target, int64_t rows,
                                 int64_t columns, int most_rows, Knobs& knobs) {
  const int temporaries = packing.activations == i16 ? 1 : 2;
  const int spare = target.vector_registers() > 16 ? 0 : temporaries;
  return choose_tile(target, i32, rows, columns, {most_rows, spare}, knobs);
}

// The instruction for the loop "j", or none.
std::string intrinsic_for(const IntegerPacking& packing, const Target& target) {
  if (packing.activations == i16) return is_x86(target) ? "pmaddwd" : "";
  return byte_intrinsic(target);
}

Schedule dot_products(const RegisterTile& tile, const std::string& row, const IntegerPacking& packing,
                      const Target& target) {
  const Schedule schedule = tile.spread("sum", row, "c").store_in_registers("sum");
  const std::string intrinsic = intrinsic_for(packing, target);
  return intrinsic.empty() ? schedule.unroll("sum", "j") : schedule.tensorize("sum", "j", intrinsic);
}

Plan finished(const ops::PackedVariant& variant, Schedule schedule, const Target& target) {
  if (has_stage(variant.op, "excess")) schedule = schedule.vectorize("excess", "c", target.lanes(i32));
  return packed_plan(variant, schedule);
}

Schedule staging(const ops::Conv2d& conv, int lanes, bool parallel) {
  const bool pointwise = conv.weights[2] * conv.weights[3] == 1;
  const std::string across = pointwise ? "pixel" : "w";
  Schedule schedule = Schedule().compute_at("staged", "y", "block");
  if (conv.input_layout == Layout::nhwc) {
    schedule = schedule.vectorize("staged", "c", lanes).partition("staged", across);
  } else {
    constexpr int few_channels = 4;
    schedule = schedule.unroll("staged", "c", few_channels).partition("staged", across);
  }
  return parallel && !pointwise ? schedule.parallel("staged", "h") : schedule;
}

// Places "sum", and leaves its own loops to the caller.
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

Plan direct(const Operator& op, IntegerPacking packing, const Target& target, Knobs& knobs) {
  const ops::Conv2d conv = ops::integer_conv2d_of(op);
  const Shape image = likely_shape(conv.image_nhwc());
  const Shape result = likely_result(conv);
  const int64_t filters = result[3] / conv.groups;
  const int64_t pixels = result[1] * result[2];
  const bool pointwise = conv.weights[2] * conv.weights[3] == 1;
  const RegisterTile tile =
      choose_integer_tile(packing, target, tiled_count({conv.result_nhwc()[1], conv.result_nhwc()[2]}),
                          filters, pointwise ? most_tile_rows : most_tile_pixels, knobs);
  packing.panel = tile.columns();
  const Blocking blocking = choose_blocking(
      {.images = result[0],
       .rows = pointwise ? pixels : result[1],
       .row_multiple = pointwise ? tile.rows : 1,
       .row_bytes = image[3] * size_in_bytes(packing.activations) *
                        (pointwise ? 1 : image[2] * std::min(conv.window.strides[0], conv.weights[2])) +
                    result[3] * (pointwise ? 1 : result[2]),
       .panels = conv.groups * parts(filters, tile.columns()),
       .weight_bytes = element_count(conv.weights) * size_in_bytes(packing.weights),
       .multiply_adds =
           result[0] * std::max<int64_t>(pixels, least_counted_rows) * element_count(conv.weights),
       .is_open = !conv.image.is_fixed()},
      target, knobs);

  Schedule schedule = direct_loops(tile, blocking, filters, pointwise)
                          .reorder("sum", {"kh", "kw", "k", "pixel", "c", "j"})
                          .then(dot_products(tile, "pixel", packing, target))
                          .then(staging(conv, target.lanes(packing.activations), blocking.parallel_panels));
  // The pixels under one row of the window lie side by side, which makes one long loop.
  const bool one_loop = !pointwise && conv.groups == 1 && conv.window.dilations[1] == 1;
  if (one_loop) schedule = schedule.fuse("sum", {"kw", "k"}, "along_row");
  schedule = schedule.unroll("sum", one_loop ? "along_row" : "k", knobs.choose("unroll", {1, 2, 4}, 1));
  if (blocking.prefetches) schedule = schedule.prefetch("y", "panel", "w", 1);
  if (blocking.parallel_blocks) schedule = schedule.parallel("y", "block");
  if (blocking.parallel_panels) schedule = schedule.parallel("y", "panel");
  return finished(ops::integer_conv2d_direct(op, packing), schedule, target);
}

Plan winograd(const Operator& op, const Target& target, Knobs& knobs) {
  const ops::Conv2d conv = ops::integer_conv2d_of(op);
  constexpr int side = 2;  // Of a tile of the result.
  constexpr int points = (side + 2) * (side + 2);
  const IntegerPacking packing = {i16, i16, is_x86(target) ? 2 : 1};
  Knobs defaults;
  RegisterTile usual =
      choose_integer_tile(packing, target, any_extent, conv.weights[0], most_tile_rows, defaults);
  usual.vectors = 2;
  const Blocking blocking =
      winograd_blocking(conv, side, usual, points * conv.weights[1] * size_in_bytes(i16), target, knobs);
  const RegisterTile tile =
      choose_integer_tile(packing, target, conv.image.is_fixed() ? blocking.rows : any_extent,
                          conv.weights[0], most_tile_rows, knobs);

  Schedule schedule = winograd_loops(side, tile, blocking.rows, target.lanes(i16))
                          .reorder("sum", {"k", "t", "c", "j"})
                          .then(dot_products(tile, "t", packing, target))
                          .compute_inline("staged")
                          .partition("in", "t");
  if (blocking.prefetches) schedule = schedule.prefetch("product", "point", "w", 1);
  if (blocking.parallel_blocks) schedule = schedule.parallel("y", "tiles.outer");
  if (blocking.parallel_panels) schedule = schedule.parallel("y", "c.outer").parallel("in", "t");
  return packed_plan(ops::integer_conv2d_winograd(op, packing.steps, tile.columns()), schedule);
}

// A few pixels of one row share their taps and most of their inputs, which are converted as they are read.
Plan depthwise(const Operator& op, const Target& target, Knobs& knobs) {
  const ops::Conv2d conv = ops::integer_conv2d_of(op);
  const int pixels = even_pixels(conv.result_nhwc()[2], most_tile_pixels);
  const RegisterTile tile{knobs.choose("tile_rows", {2, 4, 6, 8, 12}, pixels), 1, target.lanes(i32)};
  const Schedule schedule = depthwise_rows(conv, target)
                                .then(depthwise_row(conv, tile))
                                .compute_inline("staged")
                                .partition("y", "w.outer");
  return packed_plan(ops::integer_conv2d_depthwise(op), schedule);
}

}  // namespace

std::optional<Plan> integer_conv2d(const Operator& op, const Target& target, Knobs& knobs) {
  if (is_empty(op)) return std::nullopt;
  const ops::Conv2d conv = ops::integer_conv2d_of(op);
  if (conv.is_depthwise()) return depthwise(op, target, knobs);
  const Shape result = likely_result(conv);
  const IntegerPacking packing = choose_operands(op, result[0] * result[1] * result[2], target, knobs);
  if (ops::suits_integer_winograd(op) && has_known_tiles(conv)) {
    // Winograd cannot work on bytes. It needs enough channels to repay its transforms, and enough pixels to
    // repay reading its larger weights.
    constexpr int64_t least_channels = 32;
    constexpr int64_t least_pixels = 100;
    const bool pays = packing.activations == i16 && conv.input_layout == Layout::nhwc &&
                      std::min(conv.weights[0], conv.weights[1]) >= least_channels &&
                      result[0] * result[1] * result[2] >= least_pixels;
    if (knobs.choose("winograd", {0, 2}, pays ? 2 : 0) == 2) return winograd(op, target, knobs);
  }
  return direct(op, packing, target, knobs);
}

std::optional<Plan> integer_dense(const Operator& op, const Target& target, Knobs& knobs) {
  if (is_empty(op)) return std::nullopt;
  const std::vector<Dim>& declared = op.inputs()[0].shape();
  const Shape x = likely_shape(declared);
  const int64_t depth = x.back();
  const int64_t rows = element_count(x) / depth;
  const int64_t columns = likely_extent(op.outputs()[0].shape().back());
  const int64_t tiled_rows = tiled_count({declared.begin(), declared.end() - 1});
  IntegerPacking packing = choose_operands(op, rows, target, knobs);
  const RegisterTile tile = choose_integer_tile(packing, target, tiled_rows, columns, most_tile_rows, knobs);
  packing.panel = tile.columns();
  const Blocking blocking =
      choose_blocking({.rows = rows,
                       .row_multiple = tile.rows,
                       .row_bytes = depth * size_in_bytes(packing.activations),
                       .panels = parts(columns, tile.columns()),
                       .weight_bytes = depth * columns * size_in_bytes(packing.weights),
                       .multiply_adds = std::max<int64_t>(rows, least_counted_rows) * columns * depth,
                       .is_open = !op.sizes().empty()},
                      target, knobs);

  // The rows are the leading axes, with a loop of one iteration in case there are none.
  std::vector<std::string> leading;
  for (size_t i = 0; i < x.size(); ++i) leading.push_back("i" + std::to_string(i));
  const std::string last = leading.back();
  leading.back() += ".outer";
  Schedule schedule = Schedule()
                          .split("y", last, static_cast<int>(columns))
                          .fuse("y", leading, "all_rows")
                          .fuse("y", {last + ".inner"}, "columns")
                          .tile("y", {"all_rows", "columns"}, {blocking.rows, tile.columns()})
                          .fuse("y", {"all_rows.inner"}, "rows")
                          .split("y", "rows", tile.rows)
                          .then(tile.spread("y", "rows.inner", "columns.inner"))
                          .compute_at("sum", "y", "rows.outer")
                          .reorder("sum", {"k", "row", "c", "j"})
                          .then(dot_products(tile, "row", packing, target))
                          .unroll("sum", "k", knobs.choose("unroll", {1, 2, 4}, 1))
                          .compute_at("staged", "y", "all_rows.outer")
                          .vectorize("staged", "c", target.lanes(packing.activations));
  if (blocking.prefetches) schedule = schedule.prefetch("y", "columns.outer", "w", 1);
  if (blocking.parallel_blocks) schedule = schedule.parallel("y", "all_rows.outer");
  if (blocking.parallel_panels) schedule = schedule.parallel("y", "columns.outer");
  return finished(ops::integer_dense_packed(op, packing), schedule, target);
}

}  // namespace weft::recipes
