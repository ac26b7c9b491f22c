#pragma once
// Compiles kernels into an object file, for linking ahead of time.

#include "weft/dsl/loop_program.h"
#include "weft/schedules/target.h"

namespace weft {

/// Refuses a target that this CPU cannot run.
void require_runnable(const Operator& op, const Target& target);

struct NamedProgram {
  std::string symbol;
  LoopProgram program;
};

/// A position-independent ELF object with a kernel for each program. It calls only the functions of
/// kernel_abi.h and the C library.
std::string object_code(const std::vector<NamedProgram>& programs, const Target& target);

}  // namespace weft
