#pragma once
// Why the hot loops of a script run one iteration at a time.

#include "weft/dsl/operator.h"
#include "weft/schedules/schedule.h"
#include "weft/schedules/target.h"

namespace weft {

/// A line for each hot loop that `schedule` leaves scalar, or serial on a target with threads, and that a
/// dependence or a `break` keeps so.
std::vector<std::string> script_notes(const Operator& op, const Schedule& schedule, const Target& target);

}  // namespace weft
