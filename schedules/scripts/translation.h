#pragma once
// The compute stages that a script amounts to, if its loops only map and reduce.

#include "weft/schedules/scheduled_stage.h"

namespace weft::scripts {

/// The stages, each after those that it reads, or why there are none. Each result of `script` that is needed
/// becomes a stage of its name.
std::variant<std::vector<StagePtr>, std::string> translated(const ScheduledStages& stages,
                                                            const ScheduledStage& script);

}  // namespace weft::scripts
