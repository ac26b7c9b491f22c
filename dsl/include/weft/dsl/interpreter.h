#pragma once
// Runs operators without compiling them, as the reference for what they mean.

#include "weft/dsl/operator.h"

namespace weft {

struct LoopProgram;

/// Runs the definition as written, one element at a time, with every access checked and no compiler.
std::vector<Buffer> interpret(const Operator& op, const std::vector<Buffer>& inputs);

/// Runs scheduled loops in the same way.
std::vector<Buffer> interpret(const LoopProgram& program, const std::vector<Buffer>& inputs);

/// Fails if, on these inputs, two iterations of a parallel or vectorized loop meet at an element that either
/// writes. This tests the promise of `Schedule::assume_independent`.
void check_independence(const LoopProgram& program, const std::vector<Buffer>& inputs);

/// The constant that an expression with no variables, sizes or loads comes to.
Expr evaluate(const Expr& expr);

}  // namespace weft
