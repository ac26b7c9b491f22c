#pragma once
// Aligned, zeroed memory for tensors and scratch.

#include <cstddef>
#include <memory>

#include "weft/runtime/error.h"

namespace weft {

inline constexpr size_t cache_line = 64;
/// Keeps data of different threads apart, even on a CPU that fetches cache lines in pairs.
inline constexpr size_t false_sharing_distance = 2 * cache_line;
inline constexpr size_t huge_page = size_t{2} << 20;

constexpr size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

/// A type of its own, so that the C interface can report it as WEFT_OUT_OF_MEMORY.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

struct ReleaseMemory {
  size_t bytes = 0;
  void operator()(std::byte* memory) const;
};

using Allocation = std::unique_ptr<std::byte, ReleaseMemory>;

/// Zeros, aligned to a cache line, and on huge pages if large. Null if memory ran out.
Allocation allocate(size_t bytes);

}  // namespace weft
