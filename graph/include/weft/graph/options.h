#pragma once
// The target, passes, recipes and hooks with which a graph is compiled.

#include "weft/dsl/loop_program.h"
#include "weft/generators/kernel_cache.h"
#include "weft/graph/pipeline.h"

namespace weft {

/// Rewrites the scheduled loops of every kernel. It sees equal kernels once, and is called from one thread.
struct LoopPass {
  std::string name;
  std::string description;
  std::function<LoopProgram(const LoopProgram&)> run;
};

/// Lets the models that are compiled with it share their equal weights, packed or not. It keeps none alive.
class SharedWeights;
std::shared_ptr<SharedWeights> make_shared_weights();

/// Everything that steers the way from a graph to machine code.
struct CompileOptions {
  Target target = Target::host();
  Pipeline pipeline = Pipeline::builtin();
  PassOptions passes = {};
  RecipeBook recipes = RecipeBook::builtin();
  std::vector<LoopPass> loop_passes = {};

  /// Takes the place of `jit`. It gets loops after all passes, from many threads at once.
  std::function<Kernel(const LoopProgram&, const Target&)> compile_kernel = {};
  /// Told as kernels finish compiling, by one thread at a time.
  std::function<void(size_t done, size_t total)> progress = {};
  std::shared_ptr<SharedWeights> shared_weights = {};
  /// Keeps the kernels from one start to the next, unless `compile_kernel` makes them.
  std::optional<KernelCache> kernel_cache = {};
};

}  // namespace weft
