#pragma once
// The instruction set, caches and threads that code is made for.

#include <string>
#include <string_view>

#include "weft/runtime/cpu.h"
#include "weft/runtime/dtype.h"

namespace weft {

/// The machine that a schedule is made for and a kernel is generated for.
struct Target {
  InstructionSet instructions = InstructionSet::avx2;
  CacheSizes caches;
  /// The threads that default schedules divide work for. A kernel is right on any number.
  int threads = 1;

  /// This machine, with all its cores.
  static Target host();
  /// "host", "sse4.1", "avx2", "avx512", "avx512-vnni", "avx512-bf16", "neon" or "neon-dot". All but the
  /// first get caches that are typical of the instruction set, and one thread.
  static Target parse(std::string_view name);

  [[nodiscard]] Target with_threads(int count) const;
  /// The instruction set, as `parse` spells it.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] int lanes(DType type) const;
  [[nodiscard]] int vector_registers() const;

  bool operator==(const Target&) const = default;
};

}  // namespace weft
