#pragma once
// Lets buffers that are never needed at once share memory.

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

namespace weft {

/// A buffer that is needed from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes = 0;
  size_t first = 0, last = 0;
};

struct MemoryPlan {
  std::vector<size_t> offsets;
  size_t bytes = 0;
  size_t live_bytes = 0;  ///< The most that is needed at one step, which no plan can beat.
};

/// `bytes`, rounded up to whole cache lines.
size_t padded_size(size_t bytes);

/// Offsets, each on a cache line, at which no two buffers that are needed at once overlap.
MemoryPlan plan_memory(const std::vector<Lifetime>& buffers);

/// For buffers whose sizes only a run finds out: a number for each, which no other has while it is needed.
std::vector<size_t> plan_slots(const std::vector<Lifetime>& buffers);

/// For buffers whose sizes change from run to run: `plan`, made for the likely sizes, as an order. Each entry
/// is a buffer, or else a boundary of no size, with the earlier entries that it must lie above. At any sizes
/// no two buffers then overlap, and larger buffers never need less memory.
struct Stacked {
  std::optional<size_t> buffer;
  std::vector<size_t> below = {};
};
std::vector<Stacked> stacking_of(const std::vector<Lifetime>& buffers, const MemoryPlan& plan);

/// What `allocate_pages` has room for.
size_t page_capacity(size_t bytes);

/// Zeroed memory on huge pages where the system has them, which spares a network's sweep many TLB misses.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

}  // namespace weft
