// Keeps the multiply-add units busy, with a loop for each instruction set.

#include "fma_peak.h"

#include "weft/runtime/cpu.h"

namespace weft::bench {
namespace {

constexpr int steps = 50000;
// Enough to cover the latency of two units, and few enough for 16 registers.
constexpr int chains = 12;

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

template <class Vector>
[[gnu::always_inline]] inline void run_chains() {
  volatile float unknown = 0.5F;
  const Vector factor = Vector{} + unknown;
  Vector sums[chains];
#pragma GCC unroll 12
  for (Vector& sum : sums) sum = Vector{} + unknown;
  for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
#pragma GCC unroll 12
  for (const Vector& sum : sums) {
    [[maybe_unused]] volatile Vector kept = sum;
  }
}

void run_baseline() { run_chains<Floats4>(); }
#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] void run_avx2() { run_chains<Floats8>(); }
[[gnu::target("avx512f")]] void run_avx512() { run_chains<Floats16>(); }
#endif

}  // namespace

FmaLoop fma_peak() {
  constexpr double flops_per_lane = 2.0 * steps * chains;
#if defined(__x86_64__)
  if (cpu_supports(InstructionSet::avx512)) return {run_avx512, 16 * flops_per_lane};
  if (cpu_supports(InstructionSet::avx2)) return {run_avx2, 8 * flops_per_lane};
#endif
  return {run_baseline, 4 * flops_per_lane};
}

}  // namespace weft::bench
