#pragma once
// What this machine offers: instruction sets and cache sizes.

#include <cstdint>

namespace weft {

/// The instruction sets that kernels are generated for. Within a family, each includes those before it.
/// Generated libraries hold these numbers, so they never change.
enum class InstructionSet : uint8_t {
  sse41 = 0,
  avx2 = 1,         ///< Haswell onward: also FMA, F16C, BMI1, BMI2, LZCNT, MOVBE and POPCNT.
  avx512 = 2,       ///< F, CD, VL, BW and DQ.
  avx512_vnni = 3,  ///< Ice Lake and Zen 4 onward: also VNNI, VBMI, VBMI2, IFMA, BITALG, VPOPCNTDQ and GFNI.
  avx512_bf16 = 4,  ///< Sapphire Rapids and Zen 4 onward: also BF16.
  neon = 64,
  neon_dot = 65,
};

constexpr bool is_arm(InstructionSet set) { return set >= InstructionSet::neon; }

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
