#pragma once
// Divides a schedule into its variants.

#include "weft/dsl/operator.h"
#include "weft/schedules/schedule.h"

namespace weft {

struct ScheduleVariant {
  Expr condition;  ///< On the named sizes. That of the last variant is `true`.
  Operator op;     ///< With constants for the sizes that the condition fixes.
  Schedule schedule;
};

/// In the order in which they are tried, without those that no call can reach. A plain schedule is one.
std::vector<ScheduleVariant> variants_of(const Operator& op, const Schedule& schedule);

}  // namespace weft
