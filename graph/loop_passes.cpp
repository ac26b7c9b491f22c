#include "weft/graph/loop_passes.h"

#include <algorithm>

#include "weft/runtime/fail.h"

namespace weft {

LoopProgram after_loop_passes(LoopProgram loops, const std::string& kernel, const CompileOptions& options) {
  for (const LoopPass& pass : options.loop_passes) {
    if (std::ranges::count(options.passes.disabled, pass.name) > 0) continue;
    try {
      LoopProgram result = pass.run(loops);
      if (result.op.inputs() != loops.op.inputs() || result.outputs != loops.outputs) {
        fail("it changed the kernel's inputs or outputs");
      }
      loops = std::move(result);
    } catch (const Error& error) {
      fail("loop pass '{}' failed on kernel '{}': {}", pass.name, kernel, error.what());
    }
  }
  return loops;
}

}  // namespace weft
