#pragma once
// Outputs that update inputs.

#include "weft/dsl/loop_program.h"

namespace weft {

/// `program`, which reads each input that is updated from the output that updates it. Refuses loops that
/// could read an element of such an input after they have written that of the output.
LoopProgram with_updates_in_place(LoopProgram program);

}  // namespace weft
