#pragma once
// Lowers one compute stage to loops.

#include "lowering/region.h"

namespace weft {

/// The loops that compute all of a compute stage at the root, with the stages that are placed inside them.
Stmt compute_nest(const ScheduledStages& stages, const ScheduledStage& stage);

}  // namespace weft
