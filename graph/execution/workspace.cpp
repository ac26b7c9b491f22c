// A thread's memory for running a compiled model: checks the inputs, and hands them to the executor.

#include "execution/compiled_contents.h"
#include "planning/memory_plan.h"
#include "weft/graph/input_check.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/timing.h"

namespace weft {

class Workspace::State {
 public:
  State(const CompiledModel& model, int threads)
      : model_(model.contents_), context_(threads), blocks_(model_->program.inputs.size() + 1) {
    for (const ProgramConstant& constant : model_->program.constants)
      blocks_.push_back(constant.data ? constant.data->data() : nullptr);
    for (const ProgramOutput& output : model_->program.outputs)
      outputs_.emplace_back(output.type.dtype, Shape(output.type.rank()));
  }

  const std::vector<Buffer>& run(const std::vector<Buffer>& inputs, std::vector<CallTime>* times) {
    start_run(executor_, model_->executable, model_->program, inputs, blocks_);
    refuse_own_outputs(inputs);
    make_room(static_cast<size_t>(executor_.value(model_->executable.arena_bytes)));
    const Stopwatch watch;
    for (const weft_step& step : executor_.steps()) {
      const bool is_timed = times != nullptr && step.kind == WEFT_STEP_CALL;
      const double before = is_timed ? watch.seconds() : 0;
      executor_.run_step(step, context_, blocks_);
      if (is_timed) times->push_back({before, watch.seconds() - before});
    }
    point_at_outputs();
    return outputs_;
  }

  [[nodiscard]] size_t capacity() const { return capacity_; }

 private:
  void refuse_own_outputs(const std::vector<Buffer>& inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto offset =
          reinterpret_cast<uintptr_t>(inputs[i].data()) - reinterpret_cast<uintptr_t>(arena_.get());
      if (inputs[i].size() > 0 && offset < capacity_) {
        fail("input '{}' is an output of this workspace, which the run would overwrite; clone() it",
             model_->program.inputs[i].name);
      }
    }
  }

  void make_room(size_t bytes) {
    if (arena_ && bytes <= capacity_) return;
    // The outputs hold on to the old arena, which should go before the new one comes.
    for (Buffer& output : outputs_) output = Buffer(output.dtype(), Shape(output.shape().size()));
    arena_.reset();
    capacity_ = 0;
    arena_ = allocate_pages(bytes);
    capacity_ = page_capacity(bytes);
    blocks_[model_->program.inputs.size()] = arena_.get();
  }

  void point_at_outputs() {
    const weft_executable& executable = model_->executable;
    std::span<const int64_t> extents = executor_.values(executable.output_extents);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const size_t rank = outputs_[i].shape().size();
      const int64_t offset = executor_.value(executable.sizes[executable.output_offsets.first + i]);
      outputs_[i].rebind(extents.first(rank), arena_.get() + offset, arena_);
      extents = extents.subspan(rank);
    }
  }

  std::shared_ptr<const CompiledModel::Contents> model_;
  Context context_;
  Executor executor_;
  std::shared_ptr<std::byte> arena_;
  size_t capacity_ = 0;
  std::vector<void*> blocks_;  ///< The inputs, then the arena, then each constant.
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

size_t Workspace::arena_bytes() const { return state_->capacity(); }

std::vector<CallTime> Workspace::profile(const std::vector<Buffer>& inputs) {
  std::vector<CallTime> times;
  state_->run(inputs, &times);
  return times;
}

}  // namespace weft
