#pragma once

#include <Halide.h>

namespace weft {

/// A call of the LLVM intrinsic `name`, such as "llvm.fma", overloaded on the type of its first argument.
/// The arguments must be variables or constants, so that no Halide pass has cause to rebuild the call.
Halide::Expr native_call(const std::string& name, Halide::Type result, std::vector<Halide::Expr> args);

}  // namespace weft
