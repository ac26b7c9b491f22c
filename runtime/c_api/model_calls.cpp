// The C interface of models.

#include <algorithm>
#include <cstring>
#include <vector>

#include "calls.h"
#include "weft/runtime/allocate.h"
#include "weft/runtime/executor.h"
#include "weights_file.h"

struct weft_model {
  const weft_model_library* library;
  const weft_model_variant* variant;
  std::shared_ptr<const std::byte> weights;
};

/// Stands halves in for the f32 tensors that are given to inputs of half precision.
class HalfInputs {
 public:
  /// `tensors`, with such inputs replaced. Their elements are still those of f32.
  const weft_tensor* const* retyped(const weft_signature& signature, const weft_tensor* const* tensors) {
    given_.assign(tensors, tensors + weft::aot::parameters(signature).size());
    stand_ins_.resize(signature.input_count);
    for (size_t i = 0; i < stand_ins_.size(); ++i) {
      const int32_t wanted = signature.parameters[i].dtype;
      if (!weft::is_half(static_cast<weft::DType>(wanted)) || tensors[i] == nullptr ||
          tensors[i]->dtype != WEFT_F32)
        continue;
      stand_ins_[i].tensor = *tensors[i];
      stand_ins_[i].tensor.dtype = wanted;
      given_[i] = &stand_ins_[i].tensor;
    }
    return given_.data();
  }

  /// Rounds those elements, and points `blocks` at the results.
  void round(std::span<void*> blocks) {
    for (size_t i = 0; i < stand_ins_.size(); ++i) {
      auto& [tensor, bits] = stand_ins_[i];
      if (given_[i] != &tensor) continue;
      bits.resize(weft_tensor_bytes(&tensor) / sizeof(uint16_t));
      weft::round_to_halves({static_cast<const float*>(tensor.data), bits.size()},
                            static_cast<weft::DType>(tensor.dtype), bits.data());
      blocks[i] = bits.data();
    }
  }

 private:
  struct StandIn {
    weft_tensor tensor;
    std::vector<uint16_t> bits;
  };
  std::vector<const weft_tensor*> given_;
  std::vector<StandIn> stand_ins_;
};

struct weft_workspace {
  weft_model model;
  weft::Context context;
  weft::KeptState state;
  HalfInputs half_inputs = {};
  weft::Block arena = {};
  weft::Executor executor = {};
  std::vector<void*> blocks = {};
  // Of the last run.
  std::vector<weft_tensor> outputs = {};
  bool has_outputs = false;
};

using namespace weft::aot;

namespace {

weft_status load_model(const weft_model_library* library, const char* path, WeightsAccess access,
                       weft_model** model) {
  return guarded([&] {
    require_pointer(model, "the place for the model");
    *model = nullptr;
    require_pointer(path, "the path of the weights file");
    *model = new weft_model{library, &require_variant(*library), load_weights(*library, path, access)};
  });
}

void make_room(weft_workspace& workspace) {
  const auto bytes = static_cast<size_t>(workspace.executor.value(workspace.model.variant->run.arena_bytes));
  weft::Block& arena = workspace.arena;
  if (arena.memory && bytes <= arena.capacity) return;
  arena = {};
  // A block of huge pages has room for the rest of its last page anyway.
  const size_t capacity = bytes < weft::huge_page ? bytes : weft::round_up(bytes, weft::huge_page);
  weft::Allocation memory = weft::allocate(capacity);
  if (!memory) throw std::bad_alloc();
  arena = {std::move(memory), capacity};
  workspace.blocks[workspace.blocks.size() - 2] = arena.memory.get();
}

// The state's type and shape.
weft_tensor check_state(const weft_workspace* workspace, int index, const weft_tensor* tensor) {
  require_pointer(workspace, "the workspace");
  require_pointer(tensor, "the tensor for the state");
  const weft_executable& run = workspace->model.variant->run;
  if (index < 0 || index >= run.state_count) {
    refuse(workspace->model.library->signature, "it has " + std::to_string(run.state_count) +
                                                    " state(s), and none numbered " + std::to_string(index));
  }
  weft_tensor kept{nullptr, run.states[index].dtype, run.states[index].rank, {}};
  std::ranges::copy(workspace->state.shape(index), kept.shape);
  return kept;
}

[[noreturn]] void refuse_state(const weft_workspace& workspace, int index, const weft_tensor& kept,
                               const weft_tensor& given) {
  refuse(workspace.model.library->signature,
         std::string("the state '") + workspace.model.variant->run.states[index].name + "' is " +
             describe(kept) + ", but the tensor for it is " + describe(given));
}

void copy_outputs(weft_workspace& workspace, const weft_tensor* const* destinations) {
  const weft_signature& signature = workspace.model.library->signature;
  const weft_executable& run = workspace.model.variant->run;
  const int64_t* extents = workspace.executor.values(run.output_extents).data();
  for (int32_t i = 0; i < signature.output_count; ++i) {
    weft_tensor& output = workspace.outputs[i];
    output = take_tensor(signature.parameters[signature.input_count + i], extents);
    const int64_t absent = workspace.executor.value(run.sizes[run.absent_axes.first + i]);
    std::shift_left(output.shape, output.shape + output.rank, absent);
    output.rank -= static_cast<int32_t>(absent);
    output.data = workspace.executor.output(i, workspace.blocks);
    if (destinations[i] == nullptr || destinations[i]->data == nullptr) continue;
    std::memcpy(destinations[i]->data, output.data, weft_tensor_bytes(&output));
    output.data = destinations[i]->data;
  }
}

// An output with no bound stays in the workspace, where the next run would overwrite it.
void refuse_own_outputs(weft_workspace& workspace, const weft_tensor* const* inputs) {
  const weft_signature& signature = workspace.model.library->signature;
  for (int32_t i = 0; i < signature.input_count; ++i) {
    const auto holds_it = [&](const weft::Block& slot) { return slot.holds(inputs[i]->data); };
    if (weft_tensor_bytes(inputs[i]) > 0 &&
        (holds_it(workspace.arena) || std::ranges::any_of(workspace.executor.slots(), holds_it))) {
      refuse(signature, std::string("input '") + signature.parameters[i].name +
                            "' is an output of this workspace, which the run would overwrite; copy it first");
    }
  }
}

}  // namespace

const char* weft_model_target_v4(const weft_model_library* library) {
  const weft_model_variant* const variant = usable_variant(*library);
  return variant == nullptr ? nullptr : variant->target.name;
}

weft_status weft_model_load_v4(const weft_model_library* library, const char* path, weft_model** model) {
  return load_model(library, path, WeightsAccess::copied, model);
}

weft_status weft_model_map_v4(const weft_model_library* library, const char* path, weft_model** model) {
  return load_model(library, path, WeightsAccess::mapped, model);
}

void weft_model_destroy(weft_model* model) { delete model; }

weft_status weft_workspace_create(const weft_model* model, int threads, weft_workspace** workspace) {
  return guarded([&] {
    require_pointer(workspace, "the place for the workspace");
    *workspace = nullptr;
    require_pointer(model, "the model");
    const weft_executable& run = model->variant->run;
    weft_workspace result{*model, make_context(threads), weft::KeptState(run)};
    result.blocks.resize(model->library->signature.input_count + run.state_count + 1);
    result.blocks.push_back(const_cast<std::byte*>(model->weights.get()));
    result.outputs.resize(model->library->signature.output_count);
    *workspace = new weft_workspace(std::move(result));
  });
}

void weft_workspace_destroy(weft_workspace* workspace) { delete workspace; }

weft_status weft_model_infer_v4(const weft_model_library* library, const weft_tensor* const* tensors,
                                weft_tensor* const* outputs) {
  return guarded([&] {
    infer_outputs(library->signature, library->variants[0].run,
                  HalfInputs().retyped(library->signature, tensors), outputs);
  });
}

weft_status weft_model_run_v4(const weft_model_library* library, weft_workspace* workspace,
                              const weft_tensor* const* tensors) {
  return guarded([&] {
    const weft_signature& signature = library->signature;
    require_pointer(workspace, "the workspace");
    if (workspace->model.library != library) {
      refuse(signature,
             std::string("this workspace was made for ") + workspace->model.library->signature.name);
    }
    workspace->has_outputs = false;
    const weft_executable& run = workspace->model.variant->run;
    const weft_tensor* const* const retyped = workspace->half_inputs.retyped(signature, tensors);
    bind_inputs(signature, run, retyped, workspace->executor, workspace->blocks, &workspace->state);
    check_outputs(signature, run, tensors, workspace->executor);
    check_memory(signature, tensors);
    refuse_own_outputs(*workspace, tensors);
    workspace->half_inputs.round(workspace->blocks);
    make_room(*workspace);
    workspace->state.make_room(workspace->executor,
                               std::span(workspace->blocks).subspan(signature.input_count));
    workspace->executor.run(workspace->context, workspace->blocks);
    copy_outputs(*workspace, tensors + signature.input_count);
    workspace->state.keep(workspace->executor, workspace->blocks);
    workspace->has_outputs = true;
  });
}

weft_status weft_workspace_output(const weft_workspace* workspace, int index, weft_tensor* output) {
  return guarded([&] {
    require_pointer(workspace, "the workspace");
    require_pointer(output, "the place for the output");
    const weft_signature& signature = workspace->model.library->signature;
    if (index < 0 || index >= signature.output_count) {
      refuse(signature, "it has " + std::to_string(signature.output_count) +
                            " output(s), and none numbered " + std::to_string(index));
    }
    if (!workspace->has_outputs)
      refuse(signature, "this workspace has no outputs: it has not run, or its last run failed");
    *output = workspace->outputs[index];
  });
}

weft_status weft_workspace_reset(weft_workspace* workspace) {
  return guarded([&] {
    require_pointer(workspace, "the workspace");
    workspace->state.reset();
    workspace->executor.reset_counters();
  });
}

weft_status weft_workspace_set_state(weft_workspace* workspace, int index, const weft_tensor* tensor) {
  return guarded([&] {
    const weft_tensor kept = check_state(workspace, index, tensor);
    if (tensor->dtype != kept.dtype || tensor->rank != kept.rank)
      refuse_state(*workspace, index, kept, *tensor);
    const std::span<const int64_t> shape(tensor->shape, tensor->rank);
    if (weft_tensor_bytes(tensor) > 0) {
      require_pointer(tensor->data, "the data for the state");
    } else if (shape.empty() || std::ranges::min(shape) != 0) {
      refuse_state(*workspace, index, kept, *tensor);
    }
    workspace->state.write(index, shape, tensor->data);
  });
}

weft_status weft_workspace_get_state(const weft_workspace* workspace, int index, weft_tensor* tensor) {
  return guarded([&] {
    const weft_tensor kept = check_state(workspace, index, tensor);
    if (tensor->data == nullptr) {
      *tensor = kept;
      return;
    }
    if (describe(*tensor) != describe(kept)) refuse_state(*workspace, index, kept, *tensor);
    workspace->state.read(index, tensor->data);
  });
}
