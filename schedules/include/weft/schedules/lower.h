#pragma once
// Turns an operator and a schedule into loops.

#include "weft/dsl/loop_program.h"
#include "weft/schedules/schedule.h"

namespace weft {

/// The loops that `schedule` makes of `op`. Refuses, with its line, a directive that names nothing or that
/// would change the result.
LoopProgram lower(const Operator& op, const Schedule& schedule);

}  // namespace weft
