// The vector width, registers and typical caches of each instruction set, and the choice of one for the host.

#include "weft/schedules/target.h"

#include <algorithm>
#include <array>

#include "weft/runtime/context.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

struct Description {
  InstructionSet instructions;
  std::string_view name;
  int vector_bytes;
  int vector_registers;
  CacheSizes typical_caches;
};

constexpr int64_t kib = 1024;

constexpr auto descriptions = std::to_array<Description>({
    {InstructionSet::sse41, "sse4.1", 16, 16, {32 * kib, 256 * kib}},
    {InstructionSet::avx2, "avx2", 32, 16, {32 * kib, 512 * kib}},
    {InstructionSet::avx512, "avx512", 64, 32, {32 * kib, 1024 * kib}},
    {InstructionSet::avx512_vnni, "avx512-vnni", 64, 32, {48 * kib, 1024 * kib}},
    {InstructionSet::avx512_bf16, "avx512-bf16", 64, 32, {48 * kib, 1024 * kib}},
    {InstructionSet::neon, "neon", 16, 32, {32 * kib, 512 * kib}},
    {InstructionSet::neon_dot, "neon-dot", 16, 32, {64 * kib, 512 * kib}},
});

const Description& describe(InstructionSet instructions) {
  return *std::ranges::find(descriptions, instructions, &Description::instructions);
}

}  // namespace

Target Target::host() {
  static const Target machine = [] {
    const Description* best = nullptr;
    for (const Description& each : descriptions) {
      if (cpu_supports(each.instructions)) best = &each;
    }
    if (best == nullptr) fail("this CPU has neither SSE4.1 nor NEON, one of which kernels need");
    return Target{best->instructions, cpu_cache_sizes(), available_cores()};
  }();
  return machine;
}

Target Target::parse(std::string_view name) {
  if (name == "host") return host();
  std::vector<std::string> names = {"host"};
  for (const Description& each : descriptions) {
    if (each.name == name) return {each.instructions, each.typical_caches, 1};
    names.emplace_back(each.name);
  }
  fail("there is no target '{}'.{} The targets are {}", name, suggestion(name, names), quoted_list(names));
}

Target Target::with_threads(int count) const {
  if (count < 1) fail("a target needs at least 1 thread, not {}", count);
  return {instructions, caches, count};
}

std::string Target::name() const { return std::string(describe(instructions).name); }

int Target::lanes(DType type) const { return describe(instructions).vector_bytes / size_in_bytes(type); }

int Target::vector_registers() const { return describe(instructions).vector_registers; }

}  // namespace weft
