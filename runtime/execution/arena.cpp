// Hands out scratch memory from one block, and spills to the heap when that is full.

#include "arena.h"

#include <algorithm>
#include <new>

namespace weft {

void* Arena::push(size_t bytes) {
  // Even an empty request gets an address of its own, so that `pop` can tell requests apart.
  bytes = round_up(std::max<size_t>(bytes, 1), cache_line);
  if (used_ == 0 && bytes > capacity_) reset(bytes);
  void* const memory = used_ + bytes <= capacity_ ? block_.get() + used_ : spill(bytes);
  if (memory == nullptr) return nullptr;
  used_ += bytes;
  peak_ = std::max(peak_, used_);
  return memory;
}

void* Arena::spill(size_t bytes) {
  Allocation memory = allocate(bytes);
  if (!memory) return nullptr;
  try {
    spills_.push_back({std::move(memory), used_});
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  return spills_.back().memory.get();
}

void Arena::pop(void* memory) {
  while (!spills_.empty()) {
    const bool found = spills_.back().memory.get() == memory;
    used_ = spills_.back().offset;
    spills_.pop_back();
    if (found) return;
  }
  used_ = static_cast<size_t>(static_cast<std::byte*>(memory) - block_.get());
}

void Arena::reset(size_t bytes) {
  spills_.clear();
  used_ = 0;
  if (bytes <= capacity_) return;
  block_.reset();
  block_ = allocate(bytes);
  capacity_ = block_ ? bytes : 0;
}

}  // namespace weft
