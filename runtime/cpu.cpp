#include "weft/runtime/cpu.h"

#include <sched.h>
#include <unistd.h>
#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <fstream>

#include "weft/runtime/context.h"

namespace weft {
namespace {

/// The container's CPU quota in cores, rounded up, or 0 if it has none.
int64_t quota_cores() {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream version2("/sys/fs/cgroup/cpu.max"); version2) {
    version2 >> quota >> period;
  } else {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

int64_t configured(int name, int64_t otherwise) {
  const int64_t value = sysconf(name);
  return value > 0 ? value : otherwise;
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                       : configured(_SC_NPROCESSORS_ONLN, 1);
  static const int64_t quota = quota_cores();
  if (quota > 0) cores = std::min(cores, quota);
  return static_cast<int>(std::min<int64_t>(cores, CPU_SETSIZE));
}

bool cpu_supports(InstructionSet set) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  switch (set) {
    case InstructionSet::sse41:
      return __builtin_cpu_supports("sse4.1");
    case InstructionSet::avx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case InstructionSet::avx512:
      return cpu_supports(InstructionSet::avx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512vl") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
    case InstructionSet::avx512_vnni:
      return cpu_supports(InstructionSet::avx512) && __builtin_cpu_supports("avx512vnni") &&
             __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
             __builtin_cpu_supports("avx512ifma") && __builtin_cpu_supports("avx512bitalg") &&
             __builtin_cpu_supports("avx512vpopcntdq");
    default:
      return false;
  }
#elif defined(__aarch64__)
  if (set == InstructionSet::neon_dot) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return set == InstructionSet::neon;
#else
#error "Weft runs on x86-64 and AArch64."
#endif
}

CacheSizes cpu_cache_sizes() {
  const CacheSizes usual;
  return {configured(_SC_LEVEL1_DCACHE_SIZE, usual.l1), configured(_SC_LEVEL2_CACHE_SIZE, usual.l2)};
}

}  // namespace weft
