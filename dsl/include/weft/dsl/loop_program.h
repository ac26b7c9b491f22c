#pragma once
// The form that lowering produces and the generators consume.

#include "weft/dsl/operator.h"
#include "weft/dsl/stmt.h"

namespace weft {

/// An operator after scheduling: plain loops that read `op.inputs()` and write `outputs`. An output
/// that updates an input starts with that input's elements, and is read in its place.
struct LoopProgram {
  Operator op;                  ///< What the loops compute.
  std::vector<Tensor> outputs;  ///< `ir::storage`, one for each output of `op`.
  Stmt body;
};

}  // namespace weft
