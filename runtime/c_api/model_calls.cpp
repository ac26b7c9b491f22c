// The C interface of models.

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

struct weft_workspace {
  weft_model model;
  weft::Context context;
  weft::Allocation memory = {};
  size_t capacity = 0;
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
  if (workspace.memory && bytes <= workspace.capacity) return;
  workspace.memory.reset();
  // A block of huge pages has room for the rest of its last page anyway.
  workspace.capacity = bytes < weft::huge_page ? bytes : weft::round_up(bytes, weft::huge_page);
  workspace.memory = weft::allocate(workspace.capacity);
  if (!workspace.memory) throw std::bad_alloc();
  workspace.blocks[workspace.model.library->signature.input_count] = workspace.memory.get();
}

void copy_outputs(weft_workspace& workspace, const weft_tensor* const* destinations) {
  const weft_signature& signature = workspace.model.library->signature;
  const weft_executable& run = workspace.model.variant->run;
  const int64_t* extents = workspace.executor.values(run.output_extents).data();
  for (int32_t i = 0; i < signature.output_count; ++i) {
    weft_tensor& output = workspace.outputs[i];
    output = take_tensor(signature.parameters[signature.input_count + i], extents);
    output.data = destinations[i]->data;
    const int64_t offset = workspace.executor.value(run.sizes[run.output_offsets.first + i]);
    if (const size_t bytes = weft_tensor_bytes(&output); bytes > 0)
      std::memcpy(output.data, workspace.memory.get() + offset, bytes);
  }
}

}  // namespace

const char* weft_model_target_v3(const weft_model_library* library) {
  const weft_model_variant* const variant = usable_variant(*library);
  return variant == nullptr ? nullptr : variant->target.name;
}

weft_status weft_model_load_v3(const weft_model_library* library, const char* path, weft_model** model) {
  return load_model(library, path, WeightsAccess::copied, model);
}

weft_status weft_model_map_v3(const weft_model_library* library, const char* path, weft_model** model) {
  return load_model(library, path, WeightsAccess::mapped, model);
}

void weft_model_destroy(weft_model* model) { delete model; }

weft_status weft_workspace_create(const weft_model* model, int threads, weft_workspace** workspace) {
  return guarded([&] {
    require_pointer(workspace, "the place for the workspace");
    *workspace = nullptr;
    require_pointer(model, "the model");
    weft_workspace result{*model, make_context(threads)};
    result.blocks.resize(model->library->signature.input_count + 1);
    result.blocks.push_back(const_cast<std::byte*>(model->weights.get()));
    result.outputs.resize(model->library->signature.output_count);
    *workspace = new weft_workspace(std::move(result));
  });
}

void weft_workspace_destroy(weft_workspace* workspace) { delete workspace; }

weft_status weft_model_infer_v3(const weft_model_library* library, const weft_tensor* const* tensors,
                                weft_tensor* const* outputs) {
  return guarded([&] { infer_outputs(library->signature, library->variants[0].run, tensors, outputs); });
}

weft_status weft_model_run_v3(const weft_model_library* library, weft_workspace* workspace,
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
    bind_inputs(signature, run, tensors, workspace->executor, workspace->blocks);
    check_outputs(signature, run, tensors, workspace->executor);
    check_memory(signature, tensors);
    make_room(*workspace);
    workspace->executor.run(workspace->context, workspace->blocks);
    copy_outputs(*workspace, tensors + signature.input_count);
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
