
#include "memory_plan.h"
#include "size_evaluation.h"
#include "weft/graph/compile.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/timing.h"

namespace weft {

class Workspace::State {
 public:
  State(const CompiledModel& model, int threads)
      : model_(model),
        program_(model_.program()),
        context_(threads),
        arena_(allocate_pages(program_.arena_bytes)) {
    for (const Step& each : program_.steps) {
      if (const auto* count = std::get_if<step::ReadCount>(&each)) counts_[count->name] = 0;
      if (const auto* call = std::get_if<step::Call>(&each)) {
        pointers_.resize(std::max(pointers_.size(), call->buffers.size()));
        sizes_.resize(std::max(sizes_.size(), call->sizes.size()));
      }
    }
    for (const ProgramOutput& output : program_.outputs)
      outputs_.push_back(view(output.bound, output.offset));
  }

  const std::vector<Buffer>& run(const std::vector<Buffer>& inputs, std::vector<CallTime>* times) {
    check(inputs);
    const Stopwatch watch;
    for (const Step& each : program_.steps) {
      const bool timed = times != nullptr && std::holds_alternative<step::Call>(each);
      const double before = timed ? watch.seconds() : 0;
      std::visit([&](const auto& kind) { perform(kind, inputs); }, each);
      if (timed) times->push_back({before, watch.seconds() - before});
    }
    for (size_t i = 0; i < outputs_.size(); ++i) fit_to_counts(i);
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

  [[nodiscard]] void* address(const Place& place, const std::vector<Buffer>& inputs) const {
    if (place.space == Place::Space::arena) return arena_.get() + place.position;
    return (place.space == Place::Space::input ? inputs[place.position]
                                               : *program_.constants[place.position].data)
        .data();
  }

  void perform(const step::Call& call, const std::vector<Buffer>& inputs) {
    for (size_t i = 0; i < call.buffers.size(); ++i) pointers_[i] = address(call.buffers[i], inputs);
    for (size_t i = 0; i < call.sizes.size(); ++i)
      sizes_[i] = static_cast<int32_t>(evaluate_sizes(call.sizes[i], counts_));
    try {
      context_.run(model_.kernels()[call.kernel].function(), pointers_.data(), sizes_.data());
    } catch (const Error& error) {
      fail("node '{}': {}", call.name, error.what());
    }
  }

  void perform(const step::ReadCount& count, const std::vector<Buffer>& inputs) {
    counts_.at(count.name) = *static_cast<const int32_t*>(address(count.place, inputs));
  }

  void perform(const step::Require& check, const std::vector<Buffer>& /*inputs*/) const {
    if (evaluate_sizes(check.condition, counts_) == 0) throw Error(check.message);
  }

  void fit_to_counts(size_t position) {
    const ProgramOutput& output = program_.outputs[position];
    for (size_t axis = 0; axis < output.extents.size(); ++axis) {
      const int64_t extent = evaluate_sizes(output.extents[axis], counts_);
      if (extent == outputs_[position].shape()[axis]) continue;
      TensorType type = outputs_[position].type();
      type.shape[axis] = extent;
      outputs_[position] = view(type, output.offset);
    }
  }

  CompiledModel model_;
  const Program& program_;
  Context context_;
  std::shared_ptr<std::byte> arena_;
  Counts counts_;
  std::vector<void*> pointers_;
  std::vector<int32_t> sizes_;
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
