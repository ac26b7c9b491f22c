#pragma once
// Calls of LLVM intrinsics from within Halide IR.

#include <Halide.h>

namespace weft {

/// A call of the LLVM intrinsic `name`, such as "llvm.fma", overloaded on the type of its first argument.
/// The arguments must be variables or constants, so that no Halide pass has cause to rebuild the call.
Halide::Expr native_call(const std::string& name, Halide::Type result, std::vector<Halide::Expr> args);
/// The same for an intrinsic that is given by its full name.
Halide::Expr named_native_call(const std::string& name, Halide::Type result, std::vector<Halide::Expr> args);

/// Asks for an element of `buffer` to be brought to the L2 cache. Halide's own prefetch marks it as not worth
/// keeping.
Halide::Internal::Stmt native_prefetch(const std::string& buffer, Halide::Type element,
                                       const Halide::Expr& offset);

/// `a * b + c` under strict rules, and fused where the target has an instruction for that.
Halide::Expr native_multiply_add(const Halide::Expr& a, const Halide::Expr& b, const Halide::Expr& c);

/// `body` with all its float arithmetic strict, in a module whose other arithmetic need not be. The module
/// must have `any_strict_float` set.
Halide::Internal::Stmt with_strict_floats(const Halide::Internal::Stmt& body);

}  // namespace weft
