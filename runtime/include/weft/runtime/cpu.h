#pragma once

#include <cstdint>

namespace weft {

/// The instruction sets that kernels are generated for. Within a family, each includes those before it.
enum class InstructionSet : uint8_t {
  sse41,
  avx2,         ///< With FMA.
  avx512,       ///< F, CD, VL, BW and DQ.
  avx512_vnni,  ///< Ice Lake and Zen 4 onward: also VNNI, VBMI, VBMI2, IFMA, BITALG and VPOPCNTDQ.
  neon,
  neon_dot,
};

/// Whether this CPU and its operating system run code for `set`.
bool cpu_supports(InstructionSet set);

/// One core's data caches, in bytes.
struct CacheSizes {
  int64_t l1 = 32768;
  int64_t l2 = 524288;

  bool operator==(const CacheSizes&) const = default;
};

CacheSizes cpu_cache_sizes();

}  // namespace weft
