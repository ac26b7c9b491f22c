#pragma once
// Applies the graph passes and loop passes that `CompileOptions` ask for.

#include "weft/graph/options.h"

namespace weft {

/// The graph passes that the options choose. Loop passes may be disabled and required by name too.
Pipeline chosen_passes(const CompileOptions& options);

/// `loops` after each loop pass that is not disabled. A failure names the pass and `kernel`.
LoopProgram after_loop_passes(LoopProgram loops, const std::string& kernel, const CompileOptions& options);

}  // namespace weft
