// Chooses and runs graph passes and loop passes under one set of options.

#include "weft/graph/running_passes.h"

#include <algorithm>

#include "weft/graph/program.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {

Pipeline chosen_passes(const CompileOptions& options) {
  // Stand-ins for the loop passes, so that one set of rules and messages covers both kinds.
  Pipeline all = options.pipeline;
  for (const LoopPass& pass : options.loop_passes) {
    all = all.with({pass.name, highest_level + 1, pass.description,
                    [](const Graph& graph, const PassContext&) { return graph; }});
  }
  return all.select(options.passes);
}

Graph optimize(const Graph& graph, const CompileOptions& options) {
  return chosen_passes(options).run(graph, {options.target, options.recipes, options.passes.level},
                                    options.passes.instruments);
}

LoopProgram after_loop_passes(LoopProgram loops, const std::string& kernel, const CompileOptions& options) {
  for (const LoopPass& pass : options.loop_passes) {
    if (contains(options.passes.disabled, pass.name)) continue;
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
