#pragma once
// Moves a lowered Halide pipeline from Halide's runtime to Weft's.

#include <Halide.h>

namespace weft {

/// `body` with Weft's threads, scratch and errors. `subject` starts each message. Refuses what only Halide's
/// runtime can do, such as `async` or `print`.
Halide::Internal::Stmt on_own_runtime(const Halide::Internal::Stmt& body, const std::string& subject);

}  // namespace weft
