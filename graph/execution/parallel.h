#pragma once
// Spreads the compiler's own work over the cores.

#include <cstddef>
#include <functional>

namespace weft {

/// Calls `task` for each index below `count`, on all cores. After a failure no new task starts, and the
/// failure with the lowest index is rethrown.
void for_each_in_parallel(size_t count, const std::function<void(size_t)>& task);

}  // namespace weft
