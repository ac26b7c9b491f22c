#pragma once
// Translates a loop program into Halide IR.

#include <Halide.h>

#include "weft/dsl/loop_program.h"

namespace weft {

/// The parameters of a `weft_kernel_function`. Halide passes the first on to parallel tasks under this name.
inline constexpr const char* thread_parameter = "__user_context";
inline constexpr const char* buffers_parameter = "buffers";
inline constexpr const char* sizes_parameter = "sizes";

/// The body of the kernel, unrolled and vectorized. Its calls of the runtime lack their first argument.
Halide::Internal::Stmt emit_kernel_body(const LoopProgram& program, const Halide::Target& target);

}  // namespace weft
