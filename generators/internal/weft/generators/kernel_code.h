#pragma once
// The two halves of `jit`, between which a cache keeps the code.

#include <string_view>

#include "weft/generators/jit.h"
#include "weft/generators/object_code.h"

namespace weft {

/// Whether other kernels keep their code when they are compiled with this one.
bool may_share_module(const LoopProgram& program, const Target& target);

/// One object with all of `programs`. Starting LLVM takes longer than compiling a small kernel does.
std::string kernel_code(const std::vector<NamedProgram>& programs, const Target& target);

/// `ops[i]` is what the function `symbols[i]` computes.
std::vector<Kernel> load_kernels(const std::vector<Operator>& ops, const std::vector<std::string>& symbols,
                                 std::string_view code);

// The same for one kernel.
std::string kernel_code(const LoopProgram& program, const Target& target);
Kernel load_kernel(const Operator& op, std::string_view code);

/// What the Halide pipelines that `program` calls become for `target`, which its printed form does not show.
std::string external_code_digest(const LoopProgram& program, const Target& target);

// A symbol that changes with whatever decides the kernel's code. The cache keeps code under it.
std::string cached_symbol(const LoopProgram& program, const Target& target);
std::string cached_symbol(const Operator& op, const Schedule& schedule, const Target& target);

}  // namespace weft
