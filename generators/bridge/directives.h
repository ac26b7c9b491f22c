#pragma once
// Gives exported `Func`s the schedule that Weft's directives describe.

#include "bridge/stage_funcs.h"

namespace weft::bridge {

/// Refuses a directive that has no counterpart by its name alone. Scripts take theirs along.
void require_counterparts(const Operator& op, const Schedule& schedule);

void apply_directives(const ScheduledStages& stages, OperatorFuncs& funcs);

}  // namespace weft::bridge
