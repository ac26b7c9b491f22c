// Sizes blocks of rows for the L2 cache, and chooses which side of a product the threads divide.

#include "weft/schedules/blocking.h"

#include <algorithm>

namespace weft {

Blocking choose_blocking(const Product& product, const Target& target, Knobs& knobs,
                         const std::string& prefix) {
  const int64_t units = parts(product.rows, product.row_multiple);
  const bool parallel = target.threads > 1 && product.multiply_adds >= least_parallel_work;
  // Each thread reads all of whichever side is not divided.
  const bool weights_are_larger = product.weight_bytes > product.images * product.rows * product.row_bytes;
  const auto waste = [&](int64_t tasks) {
    return static_cast<double>(parts(tasks, target.threads) * target.threads) / static_cast<double>(tasks);
  };
  constexpr double favoring_panels = 1.1;
  constexpr double favoring_blocks = 0.9;
  const double margin = weights_are_larger ? favoring_panels : favoring_blocks;
  const int64_t most_block_bytes = target.caches.l2 / 2;
  // Each block reads all the weights, which costs more than a block that spills from the cache.
  const int64_t least_units =
      product.weight_bytes > target.caches.l2 ? parts(product.least_streaming_rows, product.row_multiple) : 1;
  const int64_t units_that_fit =
      std::max(most_block_bytes / (product.row_bytes * product.row_multiple), least_units);
  // Threads share any number of rows evenly only in small blocks, each of which reads all the weights.
  constexpr int64_t open_blocks_per_thread = 6;
  const int64_t wanted_blocks = open_blocks_per_thread * target.threads;
  const bool suits_small_blocks = product.images * units >= wanted_blocks &&
                                  (product.weight_bytes <= most_block_bytes ||
                                   2 * product.images * units >= wanted_blocks * units_that_fit);
  const bool by_panels =
      product.is_open ? (weights_are_larger || !suits_small_blocks) && waste(product.panels) < favoring_panels
                      : waste(product.panels) < waste(product.images * units) * margin;
  Blocking blocking;
  blocking.parallel_panels =
      parallel && knobs.choose(prefix + "parallel_panels", {0, 1}, by_panels ? 1 : 0) == 1;
  blocking.parallel_blocks = parallel && !blocking.parallel_panels;

  int64_t blocks = parts(units, units_that_fit);
  if (product.is_open && blocking.parallel_blocks)
    blocks = std::max({blocks, int64_t{target.threads}, parts(wanted_blocks, product.images)});
  // A call may have more rows than is likely, so a block is then as large as fits.
  const int64_t covered = product.is_open && !blocking.parallel_blocks ? blocks * units_that_fit : units;
  const auto rows_for = [&](int64_t count) {
    return static_cast<int>(parts(covered, count) * product.row_multiple);
  };
  // Whether the busiest thread would get over a tenth more than an even share of the rows.
  const auto is_uneven = [&](int64_t count) {
    const int64_t blocks_per_thread =
        parts(product.images * parts(product.rows, rows_for(count)), target.threads);
    return blocks_per_thread * rows_for(count) * target.threads * 10 > product.images * product.rows * 11;
  };
  while (!product.is_open && blocking.parallel_blocks && blocks < units && is_uneven(blocks)) ++blocks;
  blocking.rows = knobs.choose(prefix + "block_rows",
                               {rows_for(1), rows_for(parts(blocks, 4)), rows_for(parts(blocks, 2)),
                                rows_for(blocks * 2), rows_for(blocks * 4)},
                               rows_for(blocks));
  const int64_t most_cached_weights = target.caches.l2 / 4;
  const bool streams =
      product.weight_bytes > most_cached_weights && (product.is_open || product.images * units > 1);
  blocking.prefetches = knobs.choose(prefix + "prefetch", {0, 1}, streams ? 1 : 0) == 1;
  return blocking;
}

}  // namespace weft
