// `weft cache`: shows or clears the user's kernel cache.

#include <fmt/core.h>

#include <iostream>

#include "flags/settings.h"

namespace weft::cli {

Command cache_command() {
  const auto clear = std::make_shared<bool>(false);
  const auto run = [clear] {
    const std::optional<KernelCache> cache = user_cache();
    if (!cache) {
      std::cout << "There is no cache: neither XDG_CACHE_HOME nor HOME is an absolute path.\n";
      return 0;
    }
    if (*clear) cache->clear();
    constexpr uint64_t megabyte = 1 << 20;
    const KernelCache::Usage usage = cache->usage();
    std::cout << fmt::format("{}: {} kernels, {:.1f} MB of at most {} MB\n", cache->folder().string(),
                             usage.entries, static_cast<double>(usage.bytes) / megabyte,
                             cache->max_bytes() / megabyte);
    return 0;
  };
  return {"cache",
          "Show or clear the kernel cache. WEFT_CACHE_MB bounds it, and 0 turns it off",
          "weft cache --clear",
          {{"--clear", "", "Remove every kernel", clear.get()}},
          run};
}

}  // namespace weft::cli
