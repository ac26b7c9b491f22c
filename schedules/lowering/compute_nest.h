#pragma once
// Lowers one stage to loops, with the stages that are placed in those.

#include "lowering/region.h"

namespace weft {

/// The loops that compute all of a compute stage at the root, with the stages that are placed inside them.
Stmt compute_nest(const ScheduledStages& stages, const ScheduledStage& stage);

/// The same for a script.
Stmt script_nest(const ScheduledStages& stages, const ScheduledStage& script);

}  // namespace weft
