// Takes memory back on whichever thread drops the last output, unless the workspace has ended.

#include "execution/spare_blocks.h"

#include <utility>

namespace weft {

std::shared_ptr<std::byte> SpareBlocks::lend(Block& block) {
  Block lent = std::exchange(block, {});
  std::byte* const start = lent.memory.get();
  const std::lock_guard lock(mutex_);
  returned_.try_emplace(&block);
  return {start, [spares = weak_from_this(), home = &block, lent = std::move(lent)](std::byte*) mutable {
            Block back = std::exchange(lent, {});
            if (const std::shared_ptr<SpareBlocks> alive = spares.lock()) {
              const std::lock_guard returning(alive->mutex_);
              std::swap(alive->returned_.at(home), back);
            }
          }};
}

void SpareBlocks::refill() {
  const std::lock_guard lock(mutex_);
  for (auto& [home, spare] : returned_) {
    if (!home->memory) *home = std::exchange(spare, {});
  }
}

}  // namespace weft
