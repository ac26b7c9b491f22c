#pragma once
// Memory that left a workspace with its outputs, and came back when the caller let go of them.

#include <map>
#include <mutex>

#include "weft/runtime/executor.h"

namespace weft {

/// Holds at most one block for each that the workspace has. New pages would have to be cleared in every run.
class SpareBlocks : public std::enable_shared_from_this<SpareBlocks> {
 public:
  /// Empties `block`, and gives the new owner of its memory.
  std::shared_ptr<std::byte> lend(Block& block);
  /// Fills each block that is still empty with what has come back for it.
  void refill();

 private:
  std::mutex mutex_;
  std::map<Block*, Block> returned_;
};

}  // namespace weft
