#pragma once
// The text of a kernel that is already lowered.

#include "weft/dsl/loop_program.h"
#include "weft/generators/show.h"

namespace weft {

/// As `show`, for loops that `schedule` made and that loop passes may have changed since. A `name` takes the
/// place of the operator's in C++.
std::string listing(const LoopProgram& program, const Schedule& schedule, const Target& target,
                    KernelView view, const std::string& name = "");

}  // namespace weft
