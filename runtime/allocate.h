#pragma once

#include <cstddef>
#include <memory>

namespace weft {

inline constexpr size_t cache_line = 64;

constexpr size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

struct ReleaseMemory {
  size_t bytes = 0;
  void operator()(std::byte* memory) const;
};

using Memory = std::unique_ptr<std::byte, ReleaseMemory>;

/// Zeros, aligned to a cache line, and on huge pages if large. Null if memory ran out.
Memory allocate(size_t bytes);

}  // namespace weft
