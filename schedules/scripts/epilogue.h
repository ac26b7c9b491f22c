#pragma once
// Elementwise work that joins the script before it.

#include "weft/schedules/scheduled_stage.h"

namespace weft::scripts {

/// The loops of `script` at the end of which `reader` could be computed, outermost first and under their
/// distinct names; or why there is none.
std::variant<std::vector<std::string>, std::string> loops_to_append_to(const ScheduledStages& stages,
                                                                       const ScheduledStage& script,
                                                                       const ScheduledStage& reader);

/// `compute_at` for a stage that reads the script, and so becomes one of the script's outputs.
void append_to_script(ScheduledStages& stages, const Directive& directive);

}  // namespace weft::scripts
