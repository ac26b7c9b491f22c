// A thread's memory for running a compiled model: checks the inputs, and hands them to the executor.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "execution/compiled_contents.h"
#include "execution/spare_blocks.h"
#include "planning/memory_plan.h"
#include "weft/graph/input_check.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/timing.h"

namespace weft {
namespace {

// A model may return one value twice.
bool are_apart(const std::vector<Buffer>& outputs) {
  std::set<const void*> starts;
  return std::ranges::all_of(outputs, [&](const Buffer& output) {
    return output.size() == 0 || starts.insert(output.data()).second;
  });
}

}  // namespace

class Workspace::State {
 public:
  State(const CompiledModel& model, int threads)
      : model_(model.contents_),
        context_(threads),
        kept_(model_->executable),
        blocks_(model_->program.inputs.size() + 1) {
    for (const ProgramConstant& constant : model_->program.constants)
      blocks_.push_back(constant.data ? constant.data->data() : nullptr);
    for (const ProgramOutput& output : model_->program.outputs)
      outputs_.emplace_back(output.type.dtype, Shape(output.type.rank()));
    outputs_.resize(outputs_.size() - model_->program.state_count());
  }

  const std::vector<Buffer>& run(const std::vector<Buffer>& inputs, std::vector<CallTime>* times) {
    start_run(executor_, model_->executable, model_->program, with_halves(inputs), blocks_, &kept_);
    spares_->refill();
    refuse_own_outputs(inputs);
    make_room(static_cast<size_t>(executor_.value(model_->executable.arena_bytes)));
    kept_.make_room(executor_, std::span(blocks_).subspan(inputs.size()));
    if (times == nullptr) {
      executor_.run(context_, blocks_);
    } else {
      run_timed(*times);
    }
    point_at_outputs();
    kept_.keep(executor_, blocks_);
    return outputs_;
  }

  std::vector<Buffer> take_outputs() {
    std::vector<Buffer> taken = outputs_;
    std::map<Block*, size_t> bytes;
    for (size_t i = 0; i < taken.size(); ++i) bytes[&block_of(i)] += taken[i].bytes();
    const bool may_be_kept = are_apart(taken);
    std::erase_if(bytes,
                  [&](const auto& each) { return !may_be_kept || 2 * each.second <= each.first->capacity; });
    std::map<Block*, std::shared_ptr<std::byte>> owners;
    for (const auto& each : bytes) owners[each.first] = spares_->lend(*each.first);
    for (size_t i = 0; i < taken.size(); ++i) {
      if (const auto owner = owners.find(&block_of(i)); owner != owners.end()) {
        taken[i].rebind(outputs_[i].shape(), outputs_[i].data(), owner->second);
      } else {
        taken[i] = taken[i].clone();
      }
    }
    forget_outputs();
    return taken;
  }

  [[nodiscard]] size_t capacity() {
    size_t bytes = arena_.capacity;
    for (const Block& slot : executor_.slots()) bytes += slot.capacity;
    return bytes;
  }

  void reset_state() {
    kept_.reset();
    executor_.reset_counters();
  }

  void set_state(const std::string& name, const Buffer& value) {
    const size_t index = state_named(name);
    const weft_state& state = model_->executable.states[index];
    if (value.dtype() != static_cast<DType>(state.dtype) || std::ssize(value.shape()) != state.rank) {
      fail("the state '{}' holds {} in {} axes, unlike {}", name, to_string(static_cast<DType>(state.dtype)),
           state.rank, to_string(value.type()));
    }
    kept_.write(index, value.shape(), value.data());
  }

  [[nodiscard]] Buffer state(const std::string& name) const {
    const size_t index = state_named(name);
    Buffer copy(static_cast<DType>(model_->executable.states[index].dtype), kept_.shape(index));
    kept_.read(index, copy.data());
    return copy;
  }

 private:
  [[nodiscard]] size_t state_named(const std::string& name) const {
    std::vector<std::string> names;
    for (const weft_state& state : model_->tables.states) {
      if (state.name == name) return names.size();
      names.emplace_back(state.name);
    }
    fail("there is no state '{}'.{} The model keeps {}", name, suggestion(name, names), quoted_list(names));
  }

  // The inputs, with each f32 that is given for half precision rounded to that.
  const std::vector<Buffer>& with_halves(const std::vector<Buffer>& inputs) {
    const std::vector<ProgramInput>& wanted = model_->program.inputs;
    rounded_.clear();
    for (size_t i = 0; i < std::min(inputs.size(), wanted.size()); ++i) {
      if (inputs[i].dtype() != f32 || !is_half(wanted[i].type.dtype)) continue;
      if (rounded_.empty()) rounded_ = inputs;
      rounded_[i] = Buffer(wanted[i].type.dtype, inputs[i].shape());
      round_to_halves(inputs[i].values<float>(), rounded_[i].dtype(), rounded_[i].data());
    }
    return rounded_.empty() ? inputs : rounded_;
  }

  void refuse_own_outputs(const std::vector<Buffer>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto holds_it = [&](const Block& block) { return block.holds(inputs[i].data()); };
      if (inputs[i].size() > 0 && (holds_it(arena_) || std::ranges::any_of(executor_.slots(), holds_it))) {
        fail("input '{}' is an output of this workspace, which the run would overwrite; clone() it",
             model_->program.inputs[i].name);
      }
    }
  }

  // They hold on to the memory that they are in.
  void forget_outputs() {
    for (Buffer& output : outputs_) output.rebind(std::array<int64_t, 1>{}, nullptr, nullptr);
  }

  void make_room(size_t bytes) {
    if (!arena_.memory || bytes > arena_.capacity) {
      forget_outputs();
      arena_ = {};
      arena_ = {allocate_pages(bytes), page_capacity(bytes)};
    }
    blocks_[model_->program.inputs.size()] = arena_.memory.get();
  }

  void run_timed(std::vector<CallTime>& times) {
    const weft_executable& executable = model_->executable;
    const Stopwatch watch;
    for (int32_t next = executable.check_count; next < executable.step_count;) {
      const int32_t step = next;
      const bool is_timed = executable.steps[step].kind == WEFT_STEP_CALL;
      const double before = is_timed ? watch.seconds() : 0;
      next = executor_.run_step(step, context_, blocks_);
      if (is_timed)
        times.push_back(
            {before, watch.seconds() - before, static_cast<size_t>(step - executable.check_count)});
    }
  }

  Block& block_of(size_t output) {
    const Place& place = model_->program.outputs[output].place;
    return place.space == Place::Space::slot && !executor_.slots().empty() ? executor_.slots()[place.position]
                                                                           : arena_;
  }

  void point_at_outputs() {
    const weft_executable& executable = model_->executable;
    std::span<const int64_t> extents = executor_.values(executable.output_extents);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const size_t rank = model_->program.outputs[i].type.rank();
      const int64_t absent = executor_.value(executable.sizes[executable.absent_axes.first + i]);
      outputs_[i].rebind(extents.first(rank).subspan(absent), executor_.output(i, blocks_),
                         block_of(i).memory);
      extents = extents.subspan(rank);
    }
  }

  std::shared_ptr<const CompiledModel::Contents> model_;
  Context context_;
  Executor executor_;
  KeptState kept_;
  Block arena_;
  std::shared_ptr<SpareBlocks> spares_ = std::make_shared<SpareBlocks>();
  std::vector<void*> blocks_;  ///< The inputs, then the arena, then each constant.
  std::vector<Buffer> rounded_, outputs_;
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

std::vector<Buffer> Workspace::take_outputs() { return state_->take_outputs(); }

void Workspace::reset_state() { state_->reset_state(); }

void Workspace::set_state(const std::string& name, const Buffer& value) { state_->set_state(name, value); }

Buffer Workspace::state(const std::string& name) const { return state_->state(name); }

size_t Workspace::arena_bytes() const { return state_->capacity(); }

std::vector<CallTime> Workspace::profile(const std::vector<Buffer>& inputs) {
  std::vector<CallTime> times;
  state_->run(inputs, &times);
  return times;
}

}  // namespace weft
