// guarded_check FOLDER...: runs ONNX test folders under passes, a target and threads that are drawn from each
// folder's name. The interpreter, a workspace, and a run between guard pages must all give what is expected.
// A model with several data sets is compiled once, with its sizes open.

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include <array>
#include "checks.h"
#include "support/guard_pages.h"
#include "support/random_options.h"
#include "weft/dsl/interpreter.h"
#include "weft/graph/compile.h"
#include "weft/graph/input_check.h"
#include "weft/graph/interpret.h"
#include "weft/graph/session.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

// A kernel is a plain function, so each that stands for one of these knows it by its position.
constexpr size_t most_kernels = 512;
std::vector<Kernel> unguarded;

int32_t run_between_guard_pages(const Kernel& kernel, weft_thread* thread, void* const* buffers,
                                const int32_t* sizes) {
  const Operator& op = kernel.op();
  ir::Substitution values;
  for (const Dim& size : op.size_dims()) values.emplace(size, ir::integer(sizes[values.size()]));
  std::vector<Buffer> copies;
  std::vector<void*> addresses;
  for (const std::vector<Tensor>& tensors : {op.inputs(), op.outputs()}) {
    for (const Tensor& tensor : tensors) {
      Shape shape;
      for (const Dim& extent : tensor.shape())
        shape.push_back(evaluate(ir::substitute(extent, values))->integer);
      const Buffer home = Buffer::borrow({tensor.dtype(), shape}, buffers[copies.size()]);
      addresses.push_back(copies.emplace_back(fenced(home, fence_at_end)).data());
    }
  }
  const int32_t status = kernel.function()(thread, addresses.data(), sizes);
  for (size_t i = op.inputs().size(); i < copies.size(); ++i) {
    if (copies[i].size() > 0) std::memcpy(buffers[i], copies[i].data(), copies[i].bytes());
  }
  return status;
}

template <size_t... positions>
std::vector<Kernel> guarded(const std::vector<Kernel>& kernels, std::index_sequence<positions...> /*all*/) {
  const std::array<weft_kernel_function, most_kernels> functions = {
      [](weft_thread* thread, void* const* buffers, const int32_t* sizes) {
        return run_between_guard_pages(unguarded[positions], thread, buffers, sizes);
      }...};
  unguarded = kernels;
  std::vector<Kernel> all;
  all.reserve(kernels.size());
  for (const Kernel& kernel : kernels) all.emplace_back(kernel.op(), functions.at(all.size()), nullptr);
  return all;
}

std::vector<Buffer> tensors(const fs::path& data_set, const char* role) {
  std::vector<Buffer> all;
  const auto next = [&] { return data_set / fmt::format("{}_{}.pb", role, all.size()); };
  while (fs::exists(next())) all.push_back(read_onnx_tensor(next()));
  return all;
}

void check(const fs::path& folder) {
  const std::string name = folder.filename();
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  const CompileOptions options = random_options(random);
  std::cout << fmt::format("{}: {}, {} threads, level {}, without [{}], with [{}]\n", name,
                           options.target.name(), options.target.threads, options.passes.level,
                           fmt::join(options.passes.disabled, " "), fmt::join(options.passes.required, " "))
            << std::flush;

  const OnnxModel model = OnnxModel::load(folder / "model.onnx");
  const auto data_set = [&](int number) { return folder / fmt::format("test_data_set_{}", number); };
  const auto arguments_of = [&](int number) {
    const std::vector<Buffer> given = tensors(data_set(number), "input");
    return model.bind({given.begin(), given.end()});
  };
  const Graph graph =
      model.specialize(arguments_of(0), fs::exists(data_set(1)) ? OpenSizes::all : OpenSizes::none).graph;
  const Program program = lower(optimize(graph, options), options);
  const std::vector<Kernel> kernels = compile_kernels(program, options);
  Workspace workspace(CompiledModel(program, kernels));
  const InputCheck input_check(graph);

  for (int number = 0; fs::exists(data_set(number)); ++number) {
    const std::vector<Buffer> inputs = values_of(arguments_of(number));
    const std::vector<Buffer> expected = tensors(data_set(number), "output");
    std::cout << fmt::format("  {}\n", inputs.empty() ? "" : to_string(inputs[0].type())) << std::flush;
    try {
      static_cast<void>(input_check.sizes_for(inputs));
    } catch (const Error& error) {
      // Only a size of 0 or 1 can break what was taken to hold for all, and a session then compiles for it.
      if (number == 0 || std::ranges::min(inputs.at(0).shape()) > 1) throw;
      std::cout << fmt::format("  refused: {}\n", error.what());
      if (inputs[0].size() > 0)
        require_same("the session", Session(model, options)(arguments_of(number)), expected);
      continue;
    }
    const std::vector<Buffer> interpreted = interpret(graph, inputs);
    require_same("the interpreter", interpreted, expected);
    const std::vector<Buffer>& compiled = workspace.run(inputs);
    require_same("the compiled model", compiled, expected);
    require_same("the compiled model, beside the interpreter,", compiled, interpreted);
    for (const bool at_end : {false, true}) {
      fence_at_end = at_end;
      require_same("the guarded run",
                   CompiledModel(program, guarded(kernels, std::make_index_sequence<most_kernels>()))(inputs),
                   expected);
    }
  }
}

}  // namespace
}  // namespace weft::test

int main(int argc, char** argv) { return weft::test::check_each({argv + 1, argv + argc}, weft::test::check); }
