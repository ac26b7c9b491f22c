// Turns a program's kernels into machine code, and packs its weights.

#include "weft/graph/compile.h"

#include <malloc.h>

#include <algorithm>
#include <mutex>

#include "execution/compiled_contents.h"
#include "execution/parallel.h"
#include "weft/graph/constants.h"
#include "weft/graph/planning.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

Kernel compile_kernel(const ProgramKernel& kernel, const Target& target, const CompileOptions& options) {
  if (options.compile_kernel) return options.compile_kernel(kernel.loops, target);
  if (!options.kernel_cache) return jit(kernel.loops, target);
  const bool is_lowered = !kernel.loops.outputs.empty();
  if (is_lowered) return options.kernel_cache->jit(kernel.loops, target);
  try {
    return options.kernel_cache->lower_and_jit(kernel.loops.op, kernel.schedule, target);
  } catch (const Error& error) {
    fail("kernel '{}': {}", kernel.name, error.what());
  }
}

}  // namespace

std::vector<Kernel> compile_kernels(const Program& program, const CompileOptions& options) {
  const size_t total = program.kernels.size();
  std::vector<std::optional<Kernel>> compiled(total);
  std::mutex reporting;
  size_t done = 0;
  if (options.progress) options.progress(done, total);
  for_each_in_parallel(total, [&](size_t i) {
    compiled[i] = compile_kernel(program.kernels[i], program.target, options);
    const std::lock_guard lock(reporting);
    if (options.progress) options.progress(++done, total);
  });
  std::vector<Kernel> kernels;
  kernels.reserve(total);
  for (const std::optional<Kernel>& kernel : compiled) kernels.push_back(*kernel);
  return kernels;
}

CompiledModel::Contents::Contents(Program lowered, std::vector<Kernel> code)
    : program(std::move(lowered)),
      kernels(std::move(code)),
      functions(kernels.size()),
      tables(program, [](size_t constant) { return std::pair(constant, size_t{0}); }),
      executable(tables.view(functions.data())) {
  std::ranges::transform(kernels, functions.begin(), &Kernel::function);
}

CompiledModel::CompiledModel(Program program, std::vector<Kernel> kernels, SharedWeights* shared_weights) {
  if (kernels.size() != program.kernels.size()) {
    fail("the program has {} kernels, but was given code for {}", program.kernels.size(), kernels.size());
  }
  // The compiler's threads leave tens of megabytes of freed heap, which a server would hold for good.
  malloc_trim(0);
  const std::vector<Buffer> constants =
      compute_constants(program, [&](size_t i) { return kernels[i]; }, shared_weights);
  for (ProgramConstant& constant : program.constants) constant.data.reset();
  for (const size_t i : constants_read(program)) program.constants[i].data = constants[i];
  program.setup.clear();
  contents_ = std::make_shared<const Contents>(std::move(program), std::move(kernels));
  malloc_trim(0);
}

const Program& CompiledModel::program() const { return contents_->program; }

const std::vector<Kernel>& CompiledModel::kernels() const { return contents_->kernels; }

std::vector<Buffer> CompiledModel::operator()(const std::vector<Buffer>& inputs) const {
  Workspace workspace(*this);
  workspace.run(inputs);
  return workspace.take_outputs();
}

CompiledModel compile(Program program, const CompileOptions& options) {
  std::vector<Kernel> kernels = compile_kernels(program, options);
  return {std::move(program), std::move(kernels), options.shared_weights.get()};
}

CompiledModel compile(Graph graph, const CompileOptions& options) {
  // No graph outlasts this statement, so packing can let go of each weight.
  Program program = lower_for_jit(optimize(Graph(std::move(graph)), options), options);
  return compile(std::move(program), options);
}

}  // namespace weft
