// Schedules dense layers and matrix products as register tiles.

#include "recipes.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/stage.h"

namespace weft::recipes {
namespace {

// Rows are a fixed distance apart, so one address register serves any number.
constexpr TileLimits most_rows = {14};

std::vector<std::string> axis_names(size_t count) {
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) names.push_back("i" + std::to_string(i));
  return names;
}

// The stage "y" runs over tiles, and "sum" accumulates one of them.
Schedule tiled_product(const RegisterTile& tile, const std::string& row, const std::string& column,
                       Knobs& knobs) {
  return tile.spread("y", "rows.inner", "columns.inner")
      .store_in_registers("sum")
      .compute_at("sum", "y", "rows.outer")
      .reorder("sum", {"k", row, column})
      .unroll("sum", "k", knobs.choose("unroll", {1, 2, 4, 8}, 4))
      .then(tile.spread("sum", row, column));
}

}  // namespace

std::optional<Plan> dense(const Operator& op, const Target& target, Knobs& knobs) {
  if (is_empty(op)) return std::nullopt;
  const TensorType x = op.inputs()[0].type();
  const TensorType w = op.inputs()[1].type();
  const int64_t depth = x.shape.back();
  const int64_t rows = element_count(x.shape) / depth;
  const int64_t columns = element_count(w.shape) / depth;
  const RegisterTile tile = choose_tile(target, x.dtype, rows, columns, most_rows, knobs);
  const Blocking blocking = choose_blocking({.rows = rows,
                                             .row_multiple = tile.rows,
                                             .row_bytes = depth * size_in_bytes(x.dtype),
                                             .panels = parts(columns, tile.columns()),
                                             .weight_bytes = static_cast<int64_t>(w.bytes()),
                                             .multiply_adds = std::max<int64_t>(rows, 8) * columns * depth},
                                            target, knobs);

  std::vector<std::string> leading = axis_names(x.shape.size());
  const std::string last = leading.back();
  leading.pop_back();
  Schedule schedule;
  if (leading.empty()) {
    // A vector has no axis of rows, so a loop of one round stands in.
    schedule = schedule.split("y", last, static_cast<int>(columns)).fuse("y", {last + ".outer"}, "all_rows");
  } else {
    schedule = schedule.fuse("y", leading, "all_rows");
  }
  schedule = schedule.fuse("y", {leading.empty() ? last + ".inner" : last}, "columns")
                 .tile("y", {"all_rows", "columns"}, {blocking.rows, tile.columns()})
                 .fuse("y", {"all_rows.inner"}, "rows")
                 .split("y", "rows", tile.rows)
                 .then(tiled_product(tile, "row", "c", knobs));
  if (blocking.prefetches) schedule = schedule.prefetch("y", "columns.outer", "w", 1);
  if (blocking.parallel_blocks) schedule = schedule.parallel("y", "all_rows.outer");
  if (blocking.parallel_panels) schedule = schedule.parallel("y", "columns.outer");
  const bool transposed = op.attributes().integer("transposed_w", 0) != 0;
  return packed_plan(ops::dense_packed(x, w.shape, transposed, tile.columns()), schedule);
}

// Neither side is known ahead, so nothing is packed.
std::optional<Plan> matmul(const Operator& op, const Target& target, Knobs& knobs) {
  if (is_empty(op)) return std::nullopt;
  const Stage& product = *op.outputs()[0].stage();
  const Tensor total =
      compute("sum", product.axes, (*product.reducer)(product.values, product.reduction_axes));
  const TensorType result = total.type();
  const size_t rank = result.shape.size();
  const RegisterTile tile =
      choose_tile(target, result.dtype, result.shape[rank - 2], result.shape.back(), most_rows, knobs);

  std::vector<std::string> loops = axis_names(rank);
  const std::string row = loops[rank - 2];
  const std::string column = loops[rank - 1];
  loops.resize(rank - 2);
  loops.emplace_back("columns.outer");
  Schedule schedule = Schedule()
                          .fuse("y", {row}, "rows")
                          .fuse("y", {column}, "columns")
                          .tile("y", {"rows", "columns"}, {tile.rows, tile.columns()})
                          .reorder("y", {"columns.outer", "rows.outer"})
                          .fuse("y", loops, "panel")
                          .then(tiled_product(tile, row, column, knobs));
  const int64_t work = element_count(result.shape) * op.inputs()[0].type().shape.back();
  if (target.threads > 1 && work >= least_parallel_work) schedule = schedule.parallel("y", "panel");
  return Plan{Operator("matmul", op.inputs(), compute("y", product.axes, total(product.axes))), schedule};
}

}  // namespace weft::recipes
