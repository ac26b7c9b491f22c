// guarded_check FOLDER...: runs ONNX test folders under passes, a target and threads that are drawn from each
// folder's name. The interpreter, a workspace, and a run between guard pages must all give what is expected.
// A model with several data sets is compiled once, with its sizes open.

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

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

// Follows a program as a workspace does, but hands each kernel its buffers between guard pages.
class GuardedRun {
 public:
  GuardedRun(const Program& program, const std::vector<Kernel>& kernels, const std::vector<Buffer>& inputs,
             ir::Substitution sizes)
      : program_(program),
        kernels_(kernels),
        inputs_(inputs),
        context_(program.target.threads),
        dimensions_(std::move(sizes)) {
    std::vector<int64_t> ends = {0};
    for (const Activation& activation : program.activations) {
      auto offset = static_cast<int64_t>(activation.offset);
      for (const size_t below : activation.below) offset = std::max(offset, ends[below + 1]);
      offsets_.push_back(offset);
      const auto bytes = static_cast<int64_t>(evaluate(ir::substitute(activation.bytes, dimensions_))->real);
      ends.push_back(offset + (bytes + 7) / 8 * 8);
    }
    arena_ = Buffer(u8, {std::ranges::max(ends)});
    for (const ProgramConstant& constant : program.constants)
      constants_.push_back(constant.data ? *constant.data : Buffer(constant.type));
  }

  std::vector<Buffer> outputs() {
    for (const step::Call& call : program_.setup) perform(call);
    for (const Step& each : program_.steps) {
      if (const auto* call = std::get_if<step::Call>(&each)) perform(*call);
      if (const auto* dimension = std::get_if<step::ReadDimension>(&each))
        dimensions_[Dim(dimension->name)] =
            ir::integer(view(dimension->place, i32, {}, {}).values<int32_t>()[0]);
    }
    std::vector<Buffer> results;
    for (const ProgramOutput& output : program_.outputs)
      results.push_back(
          view({Place::Space::arena, output.activation}, output.type.dtype, output.type.shape, dimensions_)
              .clone());
    return results;
  }

 private:
  Buffer view(const Place& place, DType dtype, const std::vector<Dim>& extents,
              const ir::Substitution& sizes) {
    Shape shape;
    for (const Dim& extent : extents) shape.push_back(evaluate(ir::substitute(extent, sizes))->integer);
    if (place.space == Place::Space::arena)
      return Buffer::borrow({dtype, shape}, arena_.values<uint8_t>().data() + offsets_[place.position]);
    return Buffer::borrow({dtype, shape},
                          (place.space == Place::Space::input ? inputs_ : constants_)[place.position].data());
  }

  void perform(const step::Call& call) {
    const Kernel& kernel = kernels_[call.kernel];
    ir::Substitution sizes;
    for (size_t i = 0; i < call.sizes.size(); ++i)
      sizes[Dim(kernel.op().sizes()[i])] = ir::substitute(call.sizes[i], dimensions_);
    auto place = call.buffers.begin();
    std::vector<Buffer> inputs, outputs, homes;
    for (const Tensor& input : kernel.op().inputs())
      inputs.push_back(fenced(view(*place++, input.dtype(), input.shape(), sizes), fence_at_end));
    for (const Tensor& output : kernel.op().outputs()) {
      homes.push_back(view(*place++, output.dtype(), output.shape(), sizes));
      outputs.push_back(fenced(homes.back(), fence_at_end));
    }
    kernel.run(context_, inputs, outputs);
    for (size_t i = 0; i < homes.size(); ++i)
      std::memcpy(homes[i].data(), outputs[i].data(), homes[i].bytes());
  }

  const Program& program_;
  const std::vector<Kernel>& kernels_;
  const std::vector<Buffer>& inputs_;
  Context context_;
  ir::Substitution dimensions_;
  std::vector<int64_t> offsets_;
  Buffer arena_;
  std::vector<Buffer> constants_;
};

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
    ir::Substitution sizes;
    try {
      sizes = input_check.sizes_for(inputs);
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
      require_same("the guarded run", GuardedRun(program, kernels, inputs, sizes).outputs(), expected);
    }
  }
}

}  // namespace
}  // namespace weft::test

int main(int argc, char** argv) { return weft::test::check_each({argv + 1, argv + argc}, weft::test::check); }
