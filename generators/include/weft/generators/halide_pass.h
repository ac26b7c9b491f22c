#pragma once
// Rewrites a kernel in Halide's IR. Link Halide::Halide.

#include <Halide.h>

#include "weft/generators/jit.h"

namespace weft {

/// Rewrites a kernel's body, once vectorized and unrolled, and before its parallel loops become tasks.
/// Typically `[](const auto& body) { return MyMutator().mutate(body); }`.
using HalidePass = std::function<Halide::Internal::Stmt(const Halide::Internal::Stmt& body)>;

/// As `jit`, with `pass` applied. For a network, call it from `CompileOptions::compile_kernel`.
Kernel jit(const LoopProgram& program, const Target& target, const HalidePass& pass);

}  // namespace weft
