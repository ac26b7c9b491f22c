#pragma once
// The two halves of `jit`, between which a cache keeps the code.

#include <string_view>

#include "weft/generators/jit.h"

namespace weft {

std::string kernel_code(const LoopProgram& program, const Target& target);

/// What the Halide pipelines that `program` calls become for `target`, which its printed form does not show.
std::string external_code_digest(const LoopProgram& program, const Target& target);

Kernel load_kernel(const Operator& op, std::string_view code);

}  // namespace weft
