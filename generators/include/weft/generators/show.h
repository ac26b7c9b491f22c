#pragma once
// Lets a user read what the compiler makes of an operator.

#include <string>

#include "weft/dsl/operator.h"
#include "weft/schedules/schedule.h"
#include "weft/schedules/target.h"

namespace weft {

/// The levels of `weft show --ir`.
enum class KernelView : uint8_t { definition, schedule, loops, halide, llvm, assembly, funcs };

/// The kernel that `jit` would make, as text. The target need not be one that this CPU runs.
std::string show(const Operator& op, const Schedule& schedule, KernelView view,
                 const Target& target = Target::host());

}  // namespace weft
