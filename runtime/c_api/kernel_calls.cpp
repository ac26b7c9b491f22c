// The C interface of kernels.

#include <algorithm>
#include <cstring>
#include <vector>

#include "calls.h"
#include "weft/runtime/allocate.h"
#include "weft/runtime/executor.h"

namespace weft::aot {

/// One call's arguments. A context keeps them from call to call, so that a warm one does not allocate.
struct Arguments {
  std::vector<const weft_tensor*> tensors;
  std::vector<void*> buffers;
  std::vector<int32_t> sizes;
  Executor executor;
};

}  // namespace weft::aot

struct weft_context : weft::aot::Arguments {
  explicit weft_context(weft::Context threads) : context(std::move(threads)) {}

  weft::Context context;
};

struct weft_packed {
  struct Input {
    weft_tensor original{};  ///< The shape from before packing, and the data from after.
    weft::Allocation memory;
  };

  const weft_kernel_library* library = nullptr;
  std::vector<Input> inputs;
};

namespace weft::aot {
namespace {

weft_context& given_or_default(weft_context* context) {
  if (context != nullptr) return *context;
  thread_local weft_context all_cores(make_context(0));
  return all_cores;
}

/// Checks every type and shape, and leaves the buffers and sizes in `state`.
void prepare(const weft_kernel_library& library, Arguments& state, const weft_tensor* const* tensors) {
  const weft_signature& signature = library.signature;
  state.buffers.resize(parameters(signature).size());
  bind_inputs(signature, library.shapes, tensors, state.executor, state.buffers);
  check_outputs(signature, library.shapes, tensors, state.executor);
  for (size_t i = signature.input_count; i < state.buffers.size(); ++i) state.buffers[i] = tensors[i]->data;
  state.sizes.clear();
  for (const int64_t size : state.executor.values(library.shapes.named_sizes))
    state.sizes.push_back(static_cast<int32_t>(size));
}

struct UnpackedCall {
  const weft_kernel_variant& variant;
  int input_count;
  void** buffers;
};

/// A kernel whose one buffer is an `UnpackedCall`. It packs into scratch memory, and then runs the variant.
int32_t pack_and_run(weft_thread* thread, void* const* call_buffer, const int32_t* sizes) {
  const auto& call = *static_cast<const UnpackedCall*>(*call_buffer);
  void* first = nullptr;
  for (int i = 0; i < call.input_count; ++i) {
    const weft_packer& packer = call.variant.packers[i];
    if (packer.run == nullptr) continue;
    void* const from_and_to[] = {call.buffers[i], weft_scratch_push(thread, packer.bytes)};
    if (from_and_to[1] == nullptr)
      return weft_kernel_fail(thread, "out of memory: packing needs {0} bytes", packer.bytes, 0);
    if (const int32_t status = packer.run(thread, from_and_to, nullptr); status != 0) return status;
    call.buffers[i] = from_and_to[1];
    if (first == nullptr) first = from_and_to[1];
  }
  const int32_t status = call.variant.run(thread, call.buffers, sizes);
  return status == 0 && first != nullptr ? weft_scratch_pop(thread, first) : status;
}

weft_packed::Input pack(Context& context, const weft_packer& packer, const weft_tensor& tensor) {
  const size_t bytes = packer.run != nullptr ? packer.bytes : weft_tensor_bytes(&tensor);
  weft_packed::Input input{tensor, allocate(bytes)};
  if (!input.memory) throw std::bad_alloc();
  void* const from_and_to[] = {tensor.data, input.memory.get()};
  if (packer.run != nullptr) {
    context.run(packer.run, from_and_to, nullptr);
  } else if (bytes > 0) {
    std::memcpy(input.memory.get(), tensor.data, bytes);
  }
  input.original.data = input.memory.get();
  return input;
}

}  // namespace
}  // namespace weft::aot

using namespace weft::aot;

weft_status weft_context_create(int threads, weft_context** context) {
  return guarded([&] {
    require_pointer(context, "the place for the context");
    *context = nullptr;
    *context = new weft_context(make_context(threads));
  });
}

weft_status weft_context_create_on_host(int threads, weft_host_parallel parallel, void* host,
                                        weft_context** context) {
  return guarded([&] {
    require_pointer(context, "the place for the context");
    *context = nullptr;
    require_pointer(reinterpret_cast<const void*>(parallel), "the host's function");
    *context = new weft_context(make_context(threads, parallel, host));
  });
}

void weft_context_destroy(weft_context* context) { delete context; }

void weft_packed_destroy(weft_packed* packed) { delete packed; }

const char* weft_kernel_target_v4(const weft_kernel_library* library) {
  const weft_kernel_variant* const variant = usable_variant(*library);
  return variant == nullptr ? nullptr : variant->target.name;
}

weft_status weft_kernel_infer_v4(const weft_kernel_library* library, const weft_tensor* const* tensors,
                                 weft_tensor* const* outputs) {
  return guarded([&] { infer_outputs(library->signature, library->shapes, tensors, outputs); });
}

weft_status weft_kernel_run_v4(const weft_kernel_library* library, weft_context* context,
                               const weft_tensor* const* tensors) {
  return guarded([&] {
    weft_context& state = given_or_default(context);
    prepare(*library, state, tensors);
    check_memory(library->signature, tensors);
    UnpackedCall call{require_variant(*library), library->signature.input_count, state.buffers.data()};
    void* const call_buffer = &call;
    state.context.run(pack_and_run, &call_buffer, state.sizes.data());
  });
}

weft_status weft_kernel_pack_v4(const weft_kernel_library* library, weft_context* context,
                                const weft_tensor* const* tensors, weft_packed** packed) {
  return guarded([&] {
    require_pointer(packed, "the place for the packed weights");
    *packed = nullptr;
    const weft_signature& signature = library->signature;
    const weft_kernel_variant& variant = require_variant(*library);
    for (int i = 0; i < signature.input_count; ++i) {
      const int64_t* extents = signature.parameters[i].packed_shape;
      if (extents == nullptr) continue;
      check_type(signature, i, tensors[i]);
      check_shape(signature, i, *tensors[i], take_tensor(signature.parameters[i], extents));
    }
    check_memory(signature, tensors);
    weft_packed result{library, std::vector<weft_packed::Input>(signature.input_count)};
    for (int i = 0; i < signature.input_count; ++i) {
      if (tensors[i] != nullptr)
        result.inputs[i] = pack(given_or_default(context).context, variant.packers[i], *tensors[i]);
    }
    *packed = new weft_packed(std::move(result));
  });
}

weft_status weft_kernel_run_packed_v4(const weft_kernel_library* library, weft_context* context,
                                      const weft_packed* packed, const weft_tensor* const* tensors) {
  return guarded([&] {
    require_pointer(packed, "the packed weights");
    if (packed->library != library) {
      refuse(library->signature,
             std::string("these weights were packed for ") + packed->library->signature.name);
    }
    weft_context& state = given_or_default(context);
    state.tensors.assign(tensors, tensors + parameters(library->signature).size());
    for (size_t i = 0; i < packed->inputs.size(); ++i) {
      if (packed->inputs[i].memory) state.tensors[i] = &packed->inputs[i].original;
    }
    prepare(*library, state, state.tensors.data());
    check_memory(library->signature, tensors);
    state.context.run(require_variant(*library).run, state.buffers.data(), state.sizes.data());
  });
}
