#pragma once
// The text of a kernel that is already lowered.

#include "weft/dsl/loop_program.h"
#include "weft/generators/show.h"

namespace weft {

/// As `show`, for loops that `schedule` made and that loop passes may have changed since.
std::string listing(const LoopProgram& program, const Schedule& schedule, const Target& target,
                    KernelView view);

}  // namespace weft
