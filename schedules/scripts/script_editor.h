#pragma once
// Lowers a script stage under its loop directives.

#include "weft/dsl/stage.h"
#include "weft/schedules/schedule.h"

namespace weft {

/// The body of a script stage after the directives that name it. Refuses any that could change the result.
Stmt schedule_script(const Stage& stage, const std::vector<Directive>& directives);

}  // namespace weft
