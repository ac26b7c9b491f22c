#pragma once
// Keeps LLVM's compile time down on loops with many scalar accesses.

#include <Halide.h>

namespace weft {

/// The body of a loop, in a form that LLVM compiles in a time that is linear in its loads and stores.
Halide::Internal::Stmt with_cheap_analysis(const Halide::Internal::Stmt& body);

}  // namespace weft
