// A thread's memory for running a compiled model: checks the inputs, and hands them to the executor.

#include "planning/memory_plan.h"
#include "weft/graph/compile.h"
#include "weft/graph/executable_tables.h"
#include "weft/runtime/executor.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/timing.h"

namespace weft {
namespace {

// A run's blocks of memory are its inputs, then the arena, then each constant.
weft_place place_in_blocks(const Program& program, const Place& place) {
  const auto arena = static_cast<int32_t>(program.inputs.size());
  if (place.space == Place::Space::arena) return {arena, static_cast<int64_t>(place.position)};
  const int32_t first = place.space == Place::Space::input ? 0 : arena + 1;
  return {first + static_cast<int32_t>(place.position), 0};
}

std::vector<weft_kernel_function> functions_of(const CompiledModel& model) {
  std::vector<weft_kernel_function> functions;
  for (const Kernel& kernel : model.kernels()) functions.push_back(kernel.function());
  return functions;
}

}  // namespace

class Workspace::State {
 public:
  State(const CompiledModel& model, int threads)
      : model_(model),
        program_(model_.program()),
        context_(threads),
        arena_(allocate_pages(program_.arena_bytes)),
        functions_(functions_of(model)),
        tables_(program_, [&](const Place& place) { return place_in_blocks(program_, place); }),
        executable_(tables_.view(functions_.data())),
        executor_(executable_),
        blocks_(program_.inputs.size()),
        extents_(tables_.extents.count) {
    blocks_.push_back(arena_.get());
    for (const ProgramConstant& constant : program_.constants)
      blocks_.push_back(constant.data ? constant.data->data() : nullptr);
    for (const ProgramOutput& output : program_.outputs)
      outputs_.push_back(view(output.bound, output.offset));
  }

  const std::vector<Buffer>& run(const std::vector<Buffer>& inputs, std::vector<CallTime>* times) {
    check(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) blocks_[i] = inputs[i].data();
    const Stopwatch watch;
    for (const weft_step& step : executor_.steps()) {
      const bool is_timed = times != nullptr && step.kind == WEFT_STEP_CALL;
      const double before = is_timed ? watch.seconds() : 0;
      executor_.run_step(step, context_, blocks_);
      if (is_timed) times->push_back({before, watch.seconds() - before});
    }
    fit_outputs_to_dimensions();
    return outputs_;
  }

 private:
  [[nodiscard]] Buffer view(const TensorType& type, size_t offset) const {
    return Buffer::borrow(type, arena_.get() + offset, arena_);
  }

  [[nodiscard]] std::string wanted_inputs() const {
    std::vector<std::string> wanted;
    for (const ProgramInput& input : program_.inputs)
      wanted.push_back(input.name + ": " + to_string(input.type));
    return quoted_list(wanted);
  }

  void check(const std::vector<Buffer>& inputs) const {
    if (inputs.size() != program_.inputs.size()) {
      fail("the model was given {} inputs, but takes {}", inputs.size(), wanted_inputs());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ProgramInput& wanted = program_.inputs[i];
      if (inputs[i].type() != wanted.type) {
        fail("input '{}' is {}, but the model takes {}", wanted.name, to_string(inputs[i].type()),
             wanted_inputs());
      }
      const auto offset =
          reinterpret_cast<uintptr_t>(inputs[i].data()) - reinterpret_cast<uintptr_t>(arena_.get());
      if (inputs[i].size() > 0 && offset < program_.arena_bytes) {
        fail("input '{}' is an output of this workspace, which the run would overwrite; clone() it",
             wanted.name);
      }
    }
  }

  void fit_outputs_to_dimensions() {
    evaluate_extents(executable_, executor_.dimensions(), extents_.data());
    auto first = extents_.begin();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const ProgramOutput& output = program_.outputs[i];
      const auto last = first + std::ssize(output.extents);
      if (!std::equal(first, last, outputs_[i].shape().begin()))
        outputs_[i] = view({output.bound.dtype, Shape(first, last)}, output.offset);
      first = last;
    }
  }

  CompiledModel model_;
  const Program& program_;
  Context context_;
  std::shared_ptr<std::byte> arena_;
  std::vector<weft_kernel_function> functions_;
  ExecutableTables tables_;
  weft_executable executable_;
  Executor executor_;
  std::vector<void*> blocks_;
  std::vector<int64_t> extents_;
  std::vector<Buffer> outputs_;
};

Workspace::Workspace(const CompiledModel& model) : Workspace(model, model.program().target.threads) {}
Workspace::Workspace(const CompiledModel& model, int threads)
    : state_(std::make_unique<State>(model, threads)) {}
Workspace::Workspace(Workspace&&) noexcept = default;
Workspace& Workspace::operator=(Workspace&&) noexcept = default;
Workspace::~Workspace() = default;

const std::vector<Buffer>& Workspace::run(const std::vector<Buffer>& inputs) {
  return state_->run(inputs, nullptr);
}

std::vector<CallTime> Workspace::profile(const std::vector<Buffer>& inputs) {
  std::vector<CallTime> times;
  state_->run(inputs, &times);
  return times;
}

}  // namespace weft
