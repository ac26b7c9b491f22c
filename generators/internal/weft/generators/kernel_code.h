#pragma once
// The two halves of `jit`, between which a cache keeps the code.

#include <string_view>

#include "weft/generators/jit.h"

namespace weft {

std::string kernel_code(const LoopProgram& program, const Target& target);

Kernel load_kernel(const Operator& op, std::string_view code);

}  // namespace weft
