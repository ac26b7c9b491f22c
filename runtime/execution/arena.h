#pragma once
// The scratch memory of one thread.

#include <vector>

#include "weft/runtime/allocate.h"

namespace weft {

/// A stack of scratch memory. What does not fit is allocated on its own until `reset` makes room for it.
class Arena {
 public:
  /// Aligned to a cache line. Null if memory ran out.
  void* push(size_t bytes);
  /// Gives back `memory` and all that was pushed after it.
  void pop(void* memory);
  /// Gives back everything, and grows to hold `bytes` if there is memory for it.
  void reset(size_t bytes);

  /// The most that was held at once.
  [[nodiscard]] size_t peak() const { return peak_; }

 private:
  struct Spill {
    Allocation memory;
    size_t offset;
  };

  void* spill(size_t bytes);

  Allocation block_;
  size_t capacity_ = 0;
  size_t used_ = 0;
  size_t peak_ = 0;
  std::vector<Spill> spills_;
};

}  // namespace weft
