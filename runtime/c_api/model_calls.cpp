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
  weft::Allocation memory;
  weft::Executor executor;
  std::vector<void*> blocks = {};
  // Of the last run.
  std::vector<int64_t> output_extents = {};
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

void copy_outputs(weft_workspace& workspace, const weft_tensor* const* destinations) {
  const weft_signature& signature = workspace.model.library->signature;
  const weft_model_variant& variant = *workspace.model.variant;
  weft::evaluate_extents(variant.run, workspace.executor.dimensions(), workspace.output_extents.data());
  const int64_t* extents = workspace.output_extents.data();
  for (int32_t i = 0; i < signature.output_count; ++i) {
    weft_tensor& output = workspace.outputs[i];
    output = take_tensor(signature.parameters[signature.input_count + i], extents);
    output.data = destinations[i]->data;
    if (const size_t bytes = weft_tensor_bytes(&output); bytes > 0)
      std::memcpy(output.data, workspace.memory.get() + variant.output_offsets[i], bytes);
  }
}

}  // namespace

const char* weft_model_target_v2(const weft_model_library* library) {
  const weft_model_variant* const variant = usable_variant(*library);
  return variant == nullptr ? nullptr : variant->target.name;
}

weft_status weft_model_load_v2(const weft_model_library* library, const char* path, weft_model** model) {
  return load_model(library, path, WeightsAccess::copied, model);
}

weft_status weft_model_map_v2(const weft_model_library* library, const char* path, weft_model** model) {
  return load_model(library, path, WeightsAccess::mapped, model);
}

void weft_model_destroy(weft_model* model) { delete model; }

weft_status weft_workspace_create(const weft_model* model, int threads, weft_workspace** workspace) {
  return guarded([&] {
    require_pointer(workspace, "the place for the workspace");
    *workspace = nullptr;
    require_pointer(model, "the model");
    const weft_model_variant& variant = *model->variant;
    weft_workspace result{*model, make_context(threads), weft::allocate(variant.workspace_bytes),
                          weft::Executor(variant.run)};
    if (!result.memory) throw std::bad_alloc();
    result.blocks.resize(model->library->signature.input_count);
    result.blocks.insert(result.blocks.end(),
                         {result.memory.get(), const_cast<std::byte*>(model->weights.get())});
    result.output_extents.resize(variant.run.extents.count);
    result.outputs.resize(model->library->signature.output_count);
    *workspace = new weft_workspace(std::move(result));
  });
}

void weft_workspace_destroy(weft_workspace* workspace) { delete workspace; }

weft_status weft_model_run_v2(const weft_model_library* library, weft_workspace* workspace,
                              const weft_tensor* const* tensors) {
  return guarded([&] {
    const weft_signature& signature = library->signature;
    require_pointer(workspace, "the workspace");
    if (workspace->model.library != library) {
      refuse(signature,
             std::string("this workspace was made for ") + workspace->model.library->signature.name);
    }
    workspace->has_outputs = false;
    const int64_t* extents = library->extents;
    for (size_t i = 0; i < parameters(signature).size(); ++i) {
      check_type(signature, i, tensors[i]);
      check_shape(signature, i, *tensors[i], take_tensor(signature.parameters[i], extents));
    }
    check_memory(signature, tensors);
    for (int32_t i = 0; i < signature.input_count; ++i) workspace->blocks[i] = tensors[i]->data;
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
