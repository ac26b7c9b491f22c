// Asks the processor and the system for instruction sets, cache sizes and usable cores.

#include "weft/runtime/cpu.h"

#include <sched.h>
#include <unistd.h>
#if defined(__aarch64__)
#include <sys/auxv.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>

#include "weft/runtime/context.h"
#include "weft/runtime/cpu_quota.h"

namespace weft {
namespace {

#if defined(__x86_64__)
// LLVM's model of an AVX2 processor is Haswell, so it uses these too. Not every compiler can ask for them by
// name.
bool has_haswell_scalar_instructions() {
  // The leaves of CPUID that list features.
  constexpr unsigned basic = 1, structured = 7, extended = 0x80000001;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  return __get_cpuid(basic, &eax, &ebx, &ecx, &edx) != 0 && has(ecx, bit_F16C | bit_MOVBE | bit_POPCNT) &&
         __get_cpuid_count(structured, 0, &eax, &ebx, &ecx, &edx) != 0 && has(ebx, bit_BMI | bit_BMI2) &&
         __get_cpuid(extended, &eax, &ebx, &ecx, &edx) != 0 && has(ecx, bit_LZCNT);
}
#endif

int64_t configured(int name, int64_t otherwise) {
  const int64_t value = sysconf(name);
  return value > 0 ? value : otherwise;
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                       : configured(_SC_NPROCESSORS_ONLN, 1);
  static const std::optional<int64_t> quota = cpu_quota();
  if (quota) cores = std::min(cores, *quota);
  return static_cast<int>(std::min<int64_t>(cores, CPU_SETSIZE));
}

bool cpu_supports(InstructionSet set) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  // In a virtual machine each question to the processor takes microseconds.
  static const bool is_haswell_or_later = has_haswell_scalar_instructions();
  switch (set) {
    case InstructionSet::sse41:
      return __builtin_cpu_supports("sse4.1");
    case InstructionSet::avx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && is_haswell_or_later;
    case InstructionSet::avx512:
      return cpu_supports(InstructionSet::avx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512vl") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
    case InstructionSet::avx512_vnni:
      return cpu_supports(InstructionSet::avx512) && __builtin_cpu_supports("avx512vnni") &&
             __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
             __builtin_cpu_supports("avx512ifma") && __builtin_cpu_supports("avx512bitalg") &&
             __builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("gfni");
    case InstructionSet::avx512_bf16:
      return cpu_supports(InstructionSet::avx512_vnni) && __builtin_cpu_supports("avx512bf16");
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
