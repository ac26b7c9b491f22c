#pragma once
// How much CPU time Linux's control groups allow this process.

#include <cstdint>
#include <optional>
#include <string>

namespace weft {

/// The tightest quota of this process's group and those above it, in cores, rounded up. `root` stands before
/// /proc and /sys.
std::optional<int64_t> cpu_quota(const std::string& root = "");

}  // namespace weft
