#pragma once
// Cuts a product into blocks for the cache and the threads.

#include "weft/schedules/register_tile.h"

namespace weft {

/// How a product of rows of activations with panels of weights is cut up. A block of rows stays in the L2
/// cache while all panels pass over it.
struct Blocking {
  int rows = 1;
  bool parallel_blocks = false;
  bool parallel_panels = false;
  bool prefetches = false;  ///< Whether each panel is fetched while the one before is in use.
};

struct Product {
  int64_t images = 1;  ///< A block does not span two.
  int64_t rows = 1;
  int64_t row_multiple = 1;
  int64_t row_bytes = 1;  ///< What one row keeps in the cache.
  int64_t panels = 1;
  int64_t weight_bytes = 1;
  int64_t multiply_adds = 1;
  bool is_open = false;  ///< Whether the counts of images and rows are only likely.
  /// The rows that keep a core busy while weights come from beyond its own caches.
  int64_t least_streaming_rows = 1;
};

/// Under the knobs "block_rows", "parallel_panels" and "prefetch", each after `prefix`.
Blocking choose_blocking(const Product& product, const Target& target, Knobs& knobs,
                         const std::string& prefix = "");

}  // namespace weft
