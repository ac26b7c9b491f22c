#pragma once
// The part of the interpreter that runs loops, branches and stores.

#include "interpreter/evaluator.h"
#include "weft/dsl/stmt.h"

namespace weft {

/// Runs `statement` on the tensors and sizes of `evaluator`. Every loop runs its iterations in order.
void execute(const Stmt& statement, Evaluator& evaluator);

/// The type that `tensor` has, given the sizes and variables of `evaluator`.
TensorType current_type(const Tensor& tensor, Evaluator& evaluator);

}  // namespace weft
