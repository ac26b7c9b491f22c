// Turns a graph into a program: a flat list of steps, with loops for each kernel and a place for each value.

#include "execution/parallel.h"
#include "planning/emitter.h"
#include "weft/graph/running_passes.h"
#include "weft/runtime/fail.h"
#include "weft/schedules/lower.h"

namespace weft {
namespace {

Program without_loops(const Graph& graph, const CompileOptions& options) {
  const PlannedGraph planned = plan_kernels(graph, options);
  return Emitter(planned, options.target).finish();
}

}  // namespace

LoopProgram loops_of(const ProgramKernel& kernel) try {
  const bool is_lowered = !kernel.loops.outputs.empty();
  return is_lowered ? kernel.loops : lower(kernel.loops.op, kernel.schedule);
} catch (const Error& error) {
  fail("kernel '{}': {}", kernel.name, error.what());
}

Program lower(const Graph& graph, const CompileOptions& options) {
  Program program = without_loops(graph, options);
  for_each_in_parallel(program.kernels.size(),
                       [&](size_t i) { program.kernels[i].loops = loops_of(program.kernels[i]); });
  for (ProgramKernel& kernel : program.kernels)
    kernel.loops = after_loop_passes(kernel.loops, kernel.name, options);
  return program;
}

Program lower_for_jit(const Graph& graph, const CompileOptions& options) {
  const bool needs_loops = !options.kernel_cache || options.compile_kernel || !options.loop_passes.empty();
  return needs_loops ? lower(graph, options) : without_loops(graph, options);
}

}  // namespace weft
