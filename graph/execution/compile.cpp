// Makes a model of a program and its kernels, and packs its weights.

#include "weft/graph/compile.h"

#include <malloc.h>

#include <algorithm>

#include "execution/compiled_contents.h"
#include "weft/graph/constants.h"
#include "weft/graph/planning.h"
#include "weft/runtime/fail.h"

namespace weft {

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
