// Schedules the product with block-quantized weights: one row streams them, and many rows share their
// decoding.

#include "blocks/variant.h"
#include "recipes.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/sizes.h"

namespace weft::recipes {
namespace {

constexpr int staged_rows_in_a_task = 16;
constexpr int64_t bytes_ahead = 4096;

class Loops {
 public:
  Loops(const Operator& op, const Target& target)
      : w_(ops::BlockMatrix::of(op)),
        target_(target),
        result_(op.outputs()[0].shape()),
        rows_(volume({result_.begin(), result_.end() - 1})) {}

  [[nodiscard]] std::vector<std::string> row_axes() const {
    std::vector<std::string> names;
    for (size_t i = 0; i + 1 < result_.size(); ++i) names.push_back("i" + std::to_string(i));
    return names;
  }

  [[nodiscard]] bool is_parallel() const {
    constexpr int64_t least_counted_rows = 8;
    return target_.threads > 1 &&
           std::max(likely_extent(rows_), least_counted_rows) * w_.rows * w_.depth >= least_parallel_work;
  }

  /// One row has loops of its own, with no tail to find.
  [[nodiscard]] Schedule by_rows(const Schedule& single, const Schedule& several) const {
    if (const std::optional<int64_t> count = rows_.as_integer()) return count == 1 ? single : several;
    return Schedule().variant("y", row_axes(), 1, 1).then(single).otherwise().then(several);
  }

  [[nodiscard]] Schedule staging() const {
    if (!is_parallel() || Facts().proves(rows_ <= staged_rows_in_a_task)) return {};
    return Schedule().split("staging", "row", staged_rows_in_a_task).parallel("staging", "row.outer");
  }

  /// The loops of "y" are "task", "rows.outer.inner", "panel", and those of the tile, inside which "sum" is
  /// placed. A task has `panels` tiles across, and as many rows as stay in the L2 cache.
  [[nodiscard]] Schedule tiles(const RegisterTile& tile, int panels, DType staged) const {
    // A loop of one iteration stands in for the rows, in case there are none.
    std::vector<std::string> leading = row_axes();
    const std::string last = "i" + std::to_string(leading.size());
    leading.push_back(last + ".outer");
    const auto block_tiles = static_cast<int>(
        std::max<int64_t>(target_.caches.l2 / 2 / (w_.depth * size_in_bytes(staged) * tile.rows), 1));
    const auto ahead = static_cast<int>(parts(bytes_ahead, parts(w_.depth * w_.bits, 8) * tile.columns()));
    const Schedule schedule = Schedule()
                                  .split("y", last, static_cast<int>(w_.rows))
                                  .fuse("y", leading, "rows")
                                  .fuse("y", {last + ".inner"}, "columns")
                                  .tile("y", {"rows", "columns"}, {tile.rows, tile.columns()})
                                  .tile("y", {"rows.outer", "columns.outer"}, {block_tiles, panels})
                                  .guard_tail("y", "rows.outer")
                                  .guard_tail("y", "columns.outer")
                                  .fuse("y", {"rows.outer.outer", "columns.outer.outer"}, "task")
                                  .fuse("y", {"columns.outer.inner"}, "panel")
                                  .then(tile.spread("y", "rows.inner", "columns.inner"))
                                  .compute_at("sum", "y", "panel")
                                  .reorder("sum", {"run", "row", "c"})
                                  .then(tile.spread("sum", "row", "c"))
                                  .store_in_registers("sum")
                                  .prefetch("y", "panel", "w", ahead)
                                  .prefetch("y", "panel", "scales", ahead);
    return is_parallel() ? schedule.parallel("y", "task") : schedule;
  }

 private:
  ops::BlockMatrix w_;
  const Target& target_;
  std::vector<Dim> result_;
  Dim rows_;
};

// Each row's sums of a run are finished before the next row's begin. The rows share the codes, once those are
// unpacked.
Plan integer_plan(const Operator& op, const Loops& loops, const Target& target, Knobs& knobs) {
  const int lanes = std::max(target.lanes(i32), 8);
  const RegisterTile tile{knobs.choose("tile_rows", {2, 4, 6, 8}, target.vector_registers() > 16 ? 8 : 4), 1,
                          lanes};
  Plan plan = block_variant(op, lanes, has_vnni(target));
  const int panels = knobs.choose("block_panels", {2, 4, 8}, 4);
  const Schedule dots = Schedule()
                            .compute_at("dot", "sum", "row")
                            .store_in_registers("dot")
                            .reorder("dot", {"digit", "c", "j"})
                            .unroll("dot", "digit")
                            .vectorize("dot", "c")
                            .tensorize("dot", "j", byte_intrinsic(target));
  plan.schedule = loops.by_rows(loops.tiles({1, 1, lanes}, panels, i8).then(dots),
                                loops.staging().then(loops.tiles(tile, panels, i8)).then(dots));
  return plan;
}

Schedule float_dots(const RegisterTile& tile) {
  return Schedule()
      .compute_at("dot", "sum", "run")
      .store_in_registers("dot")
      .reorder("dot", {"run", "digit", "j", "row", "c"})
      .then(tile.spread("dot", "row", "c"));
}

// One row turns the codes into floats as it reads them. More rows do that once for a panel.
Plan float_plan(const Operator& op, const Loops& loops, const Target& target, Knobs& knobs) {
  const int lanes = target.lanes(f32);
  const RegisterTile tile{target.vector_registers() * 3 / 8, 2, lanes};
  const RegisterTile wide{1, knobs.choose("row_panels", {1, 2, 3, 4}, 2), tile.columns()};
  // A task of one tile would have no next one to prefetch.
  const Schedule single =
      loops.tiles(wide, 2, f32).then(float_dots(wide)).unroll("dot", "j").compute_inline("code");
  const Schedule several = loops.staging()
                               .then(loops.tiles(tile, 1, f32))
                               .then(float_dots(tile))
                               .unroll("dot", "j", 4)
                               .compute_at("code", "y", "task")
                               .storage_order("code", {"k", "c"})
                               .reorder("code", {"k", "c"})
                               .unroll("code", "k", 16)
                               .vectorize("code", "c");
  Plan plan = block_variant(op, tile.columns(), false);
  plan.schedule = loops.by_rows(single, several);
  return plan;
}

}  // namespace

std::optional<Plan> block_dense(const Operator& op, const Target& target, Knobs& knobs) {
  if (is_empty(op)) return std::nullopt;
  const Loops loops(op, target);
  return (op.attributes().integer("rounds_x", 0) != 0 ? integer_plan : float_plan)(op, loops, target, knobs);
}

}  // namespace weft::recipes
