#pragma once
// Derives an operator's gradient, as an operator.

#include "weft/dsl/operator.h"

namespace weft {

// `wrt` names inputs that hold floats. If it is empty, it stands for all of them.

/// Takes the inputs of `op`, then the `saved` tensors, and then the adjoint "d_NAME" of each output that
/// holds floats. Gives "d_NAME" for each of `wrt`. Whatever else it needs of the forward pass, it computes
/// again.
Operator gradient(const Operator& op, const std::vector<std::string>& wrt = {},
                  const std::vector<std::string>& saved = {},
                  SourceLocation where = SourceLocation::current());

/// The tensors of `op` that the gradient needs, and that cost less to keep than to compute again.
std::vector<std::string> worth_saving(const Operator& op, const std::vector<std::string>& wrt = {},
                                      SourceLocation where = SourceLocation::current());

/// `op` with those of the `saved` tensors that are not outputs yet as further ones.
Operator with_saved(const Operator& op, const std::vector<std::string>& saved,
                    SourceLocation where = SourceLocation::current());

/// Fails unless the gradient at `inputs` agrees with finite differences. Both are interpreted in f64.
void check_gradient(const Operator& op, const std::vector<Buffer>& inputs,
                    const std::vector<std::string>& wrt = {},
                    SourceLocation where = SourceLocation::current());

}  // namespace weft
