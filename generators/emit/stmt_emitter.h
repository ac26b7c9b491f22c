#pragma once
// Translates a loop program into Halide IR.

#include <Halide.h>

#include "weft/dsl/loop_program.h"

namespace weft {

/// The parameters of a `weft_kernel_function`. Halide passes the first on to parallel tasks under this name.
inline constexpr const char* thread_parameter = "__user_context";
inline constexpr const char* buffers_parameter = "buffers";
inline constexpr const char* sizes_parameter = "sizes";

/// The address of an array on the stack.
Halide::Expr array_of(const std::vector<Halide::Expr>& elements);
/// An element of the array whose address has the name `parameter`.
Halide::Expr parameter_element(const char* parameter, Halide::Type type, size_t position);

/// The `weft_kernel_function` that a call of `code` goes to. Its sizes are the extents of all its tensors.
std::string symbol_of(const ExternalCode& code);

/// The body of the kernel, unrolled and vectorized. Its calls of the runtime lack their first argument.
Halide::Internal::Stmt emit_kernel_body(const LoopProgram& program, const Halide::Target& target);

}  // namespace weft
