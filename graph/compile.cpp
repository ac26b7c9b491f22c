#include "weft/graph/compile.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "memory_plan.h"
#include "parallel.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// A constant that is given may be a table of which a run reads little, so a large one is not copied.
constexpr size_t most_bytes_copied = size_t{1} << 20;

// The constants that a run reads, in the order in which it first does.
std::vector<size_t> constants_read(const Program& program) {
  std::vector<size_t> order;
  std::vector<bool> seen(program.constants.size());
  const auto note = [&](const Place& place) {
    if (place.space != Place::Space::constant || seen[place.position]) return;
    seen[place.position] = true;
    order.push_back(place.position);
  };
  for (const Step& each : program.steps) {
    if (const auto* call = std::get_if<step::Call>(&each)) std::ranges::for_each(call->buffers, note);
    if (const auto* count = std::get_if<step::ReadCount>(&each)) note(count->place);
  }
  return order;
}

// Room for those constants in one block, which a run then sweeps from end to end.
std::vector<std::optional<Buffer>> final_places(const Program& program) {
  std::vector<std::optional<Buffer>> places(program.constants.size());
  std::vector<size_t> in_block;
  size_t bytes = 0;
  for (const size_t i : constants_read(program)) {
    const ProgramConstant& constant = program.constants[i];
    if (constant.data && constant.type.bytes() > most_bytes_copied) {
      places[i] = constant.data;
    } else {
      in_block.push_back(i);
      bytes += padded_size(constant.type.bytes());
    }
  }
  const std::shared_ptr<std::byte> block = allocate_pages(bytes);
  std::byte* next = block.get();
  for (const size_t i : in_block) {
    const ProgramConstant& constant = program.constants[i];
    places[i] = Buffer::borrow(constant.type, next, block);
    if (constant.data && constant.data->size() > 0)
      std::memcpy(next, constant.data->data(), constant.data->bytes());
    next += padded_size(constant.type.bytes());
  }
  return places;
}

}  // namespace

std::vector<Kernel> compile_kernels(const Program& program, const CompileOptions& options) {
  const size_t total = program.kernels.size();
  std::vector<std::optional<Kernel>> compiled(total);
  std::mutex reporting;
  size_t done = 0;
  if (options.progress) options.progress(done, total);
  for_each_in_parallel(total, [&](size_t i) {
    const LoopProgram& loops = program.kernels[i].loops;
    compiled[i] =
        options.compile_kernel ? options.compile_kernel(loops, program.target) : jit(loops, program.target);
    const std::lock_guard lock(reporting);
    if (options.progress) options.progress(++done, total);
  });
  std::vector<Kernel> kernels;
  kernels.reserve(total);
  for (const std::optional<Kernel>& kernel : compiled) kernels.push_back(*kernel);
  return kernels;
}

std::vector<Buffer> compute_constants(const Program& program, const std::function<Kernel(size_t)>& kernel) {
  const std::vector<std::optional<Buffer>> kept = final_places(program);
  std::vector<std::optional<Buffer>> buffers = kept;
  std::vector<size_t> uses(buffers.size());
  for (const step::Call& call : program.setup) {
    for (const Place& place : call.buffers) ++uses[place.position];
  }

  Context context;
  for (const step::Call& call : program.setup) {
    std::vector<void*> pointers;
    for (const Place& place : call.buffers) {
      const ProgramConstant& constant = program.constants[place.position];
      std::optional<Buffer>& buffer = buffers[place.position];
      if (!buffer) buffer = constant.data ? *constant.data : Buffer(constant.type);
      pointers.push_back(buffer->data());
    }
    std::vector<int32_t> sizes;
    for (const Expr& size : call.sizes) sizes.push_back(static_cast<int32_t>(size.as_integer().value()));
    const Kernel code = kernel(call.kernel);
    try {
      context.run(code.function(), pointers.data(), sizes.data());
    } catch (const Error& error) {
      fail("node '{}': {}", call.name, error.what());
    }
    for (const Place& place : call.buffers) {
      if (--uses[place.position] == 0) buffers[place.position].reset();
    }
  }

  std::vector<Buffer> constants;
  constants.reserve(kept.size());
  for (const std::optional<Buffer>& buffer : kept) constants.push_back(buffer.value_or(Buffer()));
  return constants;
}

struct CompiledModel::Contents {
  Program program;
  std::vector<Kernel> kernels;
};

CompiledModel::CompiledModel(Program program, std::vector<Kernel> kernels) {
  if (kernels.size() != program.kernels.size()) {
    fail("the program has {} kernels, but was given code for {}", program.kernels.size(), kernels.size());
  }
  const std::vector<Buffer> constants = compute_constants(program, [&](size_t i) { return kernels[i]; });
  for (ProgramConstant& constant : program.constants) constant.data.reset();
  for (const size_t i : constants_read(program)) program.constants[i].data = constants[i];
  program.setup.clear();
  contents_ = std::make_shared<const Contents>(Contents{std::move(program), std::move(kernels)});
}

const Program& CompiledModel::program() const { return contents_->program; }

const std::vector<Kernel>& CompiledModel::kernels() const { return contents_->kernels; }

std::vector<Buffer> CompiledModel::operator()(const std::vector<Buffer>& inputs) const {
  std::vector<Buffer> outputs = Workspace(*this).run(inputs);
  for (Buffer& output : outputs) output = output.clone();
  return outputs;
}

CompiledModel compile(const Graph& graph, const CompileOptions& options) {
  Program program = lower(optimize(graph, options), options);
  std::vector<Kernel> kernels = compile_kernels(program, options);
  return {std::move(program), std::move(kernels)};
}

}  // namespace weft
