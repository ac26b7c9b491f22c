// Blocks a reduction that packs its columns as it reaches them or reads them in place, with its threads.

#include <algorithm>
#include <cmath>

#include "planner/reductions/tile_nest.h"
#include "weft/runtime/contains.h"

namespace weft::planner {
namespace {

// Cache lines that lie far apart fall into few sets, so only this many last from one tile to the next.
constexpr int64_t most_scattered_lines = 256;

}  // namespace

// Makes blocks of `size` of a loop over tiles, with a test for the last in place of a second copy of the
// tile.
Loops TileNest::block_tiles(NamedLoop& tiles, int64_t size, bool is_constant) {
  if (tiles.name.empty() || (size >= tiles.extent && is_constant)) return {};
  draft_.add(Schedule().split(name_, tiles.name, static_cast<int>(size)));
  if (!is_constant || tiles.extent % size != 0) draft_.add(Schedule().guard_tail(name_, tiles.name));
  const NamedLoop blocks = {tiles.name + ".outer", parts(tiles.extent, size)};
  tiles = {tiles.name + ".inner", size};
  return {blocks};
}

// The distance in bytes between the steps of an operand that is read in place, a few columns at a time.
int64_t TileNest::bytes_between_steps() {
  double widest = 0;
  for (const Expr& load : view_.loads) {
    if (view_.steps.empty() || view_.space.step(load, tiling_.columns.back().position) != 1 ||
        contains(hoisted_, load.node(), &Expr::node))
      continue;
    double closest = INFINITY;
    for (const ViewLoop& step : view_.steps) {
      if (const double distance = std::abs(view_.space.step(load, step.position)); distance > 0)
        closest = std::min(closest, distance);
    }
    if (std::isfinite(closest)) widest = std::max(widest, closest * size_in_bytes(load.dtype()));
  }
  return static_cast<int64_t>(widest);
}

// The cache lines that a tile reads a part of, where the rows are contiguous and each step is a line of its
// own.
int64_t TileNest::lines_of_row_operand() {
  if (tiling_.rows.empty() || steps_.loops.size() != 1 || has_transposed_rows_) return 1;
  const auto is_scattered = [&](const Expr& load) {
    return view_.space.step(load, tiling_.rows.back().position) == 1 &&
           std::ranges::all_of(view_.steps, [&](const ViewLoop& step) {
             return std::abs(view_.space.step(load, step.position)) >= view_.lanes;
           });
  };
  return std::ranges::any_of(view_.loads, is_scattered) ? view_.steps.extent() : 1;
}

void TileNest::keep_columns_in_cache() {
  const RegisterTile& tile = tiling_.tile;
  const CacheSizes& caches = draft_.target.caches;
  if (!tiling_.rows.empty())
    rows_ = {draft_.fuse(name_, tiling_.rows.names(), "rows"), tiling_.rows.extent()};
  const int64_t column_bytes =
      tiling_.columns.empty() ? 1 : bytes_for_one(tiling_.columns, tiling_.columns.back());
  const bool is_reused =
      !tiling_.rows.empty() && tiling_.rows.extent() > tile.rows && tiling_.limits.cost.kept_vectors > 0;
  const bool outgrows_cache = columns_.extent * column_bytes > caches.l2 / 2;
  // Read once, it is better read a few whole rows at a time, as the hardware prefetches.
  const bool streams = tiling_.lanes.empty() && tiling_.packed.empty() && !is_reused && outgrows_cache &&
                       columns_.extent > tile.columns() &&
                       bytes_between_steps() > int64_t{4} * tile.columns();
  Loops step_blocks;
  int64_t block_columns = columns_.extent;
  if (streams) {
    step_blocks = block_steps(view_.steps.extent() /
                              std::max(caches.l1 / 2 / bytes_between_steps(), least_block_steps));
    block_columns = caches.l1 / 2 / size_in_bytes(f32) / tile.rows;
  } else if (is_reused || !tiling_.packed.empty()) {
    if (tiling_.lanes.empty()) {
      step_blocks = block_steps(
          std::max(parts(std::min(columns_.extent, 2 * least_resident) * column_bytes, caches.l2 / 2),
                   parts(lines_of_row_operand(), most_scattered_lines)));
    }
    block_columns = caches.l2 / 2 / parts(column_bytes, count_of(step_blocks));
  }
  make_tile();
  if (step_blocks.empty()) gather_phases();

  const bool is_blocked = !step_blocks.empty() || !tiling_.packed.empty() || (is_reused && outgrows_cache);
  const Loops blocks =
      is_blocked ? cut_into_blocks(block_columns / tile.columns(), !step_blocks.empty()) : batches_;
  const Loops tiles = if_there(rows_) + if_there(columns_) + phases_;
  order_all(blocks + step_blocks + inner_batches_ + tiles);
  const Names copies = pack_operands();

  Loops outside = blocks + step_blocks + inner_batches_;
  Loops tasks = is_blocked ? blocks + (step_blocks.empty() ? inner_batches_ : Loops()) : outside + tiles;
  std::string innermost = tiles.empty() ? "" : tiles.back().name;
  if (is_parallel_ && !tasks.empty()) {
    const std::string last = draft_.share(name_, tasks);
    if (!is_blocked) innermost = last;
    if (is_blocked && tasks.size() == outside.size()) outside.back().name = last;
  }
  const Site site = outside.empty() ? scope_.site : Site{name_, outside.back().name};
  for (size_t i = hoisted_.size(); i < copies.size() && !site.is_root(); ++i)
    draft_.add(Schedule().compute_at(copies[i], site.consumer, site.loop));
  if (!innermost.empty()) partition_edges(innermost);
}

// Into blocks of at most `most_panels`, and into enough of them for the threads.
Loops TileNest::cut_into_blocks(int64_t most_panels, bool keeps_totals) {
  const int64_t threads = is_parallel_ ? draft_.target.threads : 1;
  const int64_t outer = count_of(batches_);
  const auto is_even = [&](int64_t tasks) { return tasks % threads == 0 || tasks >= 8 * threads; };
  int64_t column_blocks = parts(columns_.extent, std::max<int64_t>(most_panels, 1));
  // Each block of rows packs the columns again, and each block of columns reads the rows again.
  const bool shares_columns =
      columns_.extent * tiling_.tile.columns() * 4 >= rows_.extent * tiling_.tile.rows;
  while (shares_columns && !is_even(outer * column_blocks) && column_blocks < columns_.extent)
    ++column_blocks;
  const auto usual = static_cast<int>(parts(columns_.extent, column_blocks));
  const int panels = draft_.choose(name_, "block_panels",
                                   {std::max(usual / 4, 1), std::max(usual / 2, 1), usual * 2}, usual);
  column_blocks = parts(columns_.extent, panels);

  constexpr int64_t most_kept_tiles = 256;
  int64_t row_blocks = keeps_totals ? parts(rows_.extent, most_kept_tiles) : 1;
  while (!is_even(outer * column_blocks * row_blocks) && row_blocks < rows_.extent) ++row_blocks;
  const Loops columns = block_tiles(columns_, panels, tiling_.columns.is_constant());
  const bool keeps_rows_whole = tiling_.rows.is_constant() || (row_blocks == 1 && !keeps_totals);
  return batches_ + columns + block_tiles(rows_, parts(rows_.extent, row_blocks), keeps_rows_whole);
}

}  // namespace weft::planner
