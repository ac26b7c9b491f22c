#pragma once
// The work that is done once, at load, such as packing weights.

#include "weft/graph/program.h"

namespace weft {

/// The constants that a run reads, in the order in which it first does.
std::vector<size_t> constants_read(const Program& program);

/// Runs the setup calls, with the code that `kernel` gives for an index into `Program::kernels`, and returns
/// the constants. One that no step reads comes back empty. Those that `shared` has are not made again.
/// `program` lets go of each constant once it is done with, so that weights are not held twice.
std::vector<Buffer> compute_constants(Program& program, const std::function<Kernel(size_t)>& kernel,
                                      SharedWeights* shared = nullptr);

}  // namespace weft
