#pragma once
// What the calls of the C interface share.

#include <span>
#include <string>

#include "weft/aot/library.h"
#include "weft/runtime/context.h"
#include "weft/runtime/cpu.h"
#include "weft/runtime/executor.h"
#include "weft/runtime/kept_state.h"

namespace weft::aot {

struct CallFailure {
  weft_status status;
  std::string message;
};

[[noreturn]] void refuse(const weft_signature& signature, const std::string& message,
                         weft_status status = WEFT_BAD_ARGUMENT);

/// The status for the exception that is being handled. Records its message.
weft_status report_exception() noexcept;

/// Runs `action` and turns what it throws into a status, since no exception may reach a C caller.
template <class Action>
weft_status guarded(const Action& action) noexcept {
  try {
    action();
    return WEFT_OK;
  } catch (...) {
    return report_exception();
  }
}

void require_pointer(const void* pointer, const char* what);

Context make_context(int threads, weft_host_parallel parallel = nullptr, void* host = nullptr);

/// The first variant that this CPU runs, or null.
template <class Library>
auto* usable_variant(const Library& library) {
  const auto* variant = library.variants;
  const auto* const end = variant + library.variant_count;
  while (variant != end && !cpu_supports(static_cast<InstructionSet>(variant->target.instructions)))
    ++variant;
  return variant == end ? nullptr : variant;
}

template <class Library>
auto& require_variant(const Library& library) {
  if (const auto* const variant = usable_variant(library)) return *variant;
  std::string names;
  for (int i = 0; i < library.variant_count; ++i)
    names.append(i == 0 ? "" : ", ").append(library.variants[i].target.name);
  refuse(library.signature, "this CPU runs none of the targets that it was compiled for: " + names,
         WEFT_UNSUPPORTED_CPU);
}

inline std::span<const weft_parameter> parameters(const weft_signature& signature) {
  return {signature.parameters, static_cast<size_t>(signature.input_count + signature.output_count)};
}

/// A tensor with no data, whose shape is the next of `extents`.
weft_tensor take_tensor(const weft_parameter& parameter, const int64_t*& extents);

/// "f32[2, 3]"
std::string describe(const weft_tensor& tensor);

/// Refuses a tensor that is null, or is not of the parameter's type and rank, or has an impossible shape.
void check_type(const weft_signature& signature, size_t index, const weft_tensor* tensor);

/// Refuses a tensor of the right type and rank whose shape is not `wanted`'s.
void check_shape(const weft_signature& signature, size_t index, const weft_tensor& tensor,
                 const weft_tensor& wanted);

/// Starts a run of `executable` on these inputs, and refuses those that it does not take. Of their elements
/// it reads only those that give sizes. `blocks` gets their addresses, and those of `state`.
void bind_inputs(const weft_signature& signature, const weft_executable& executable,
                 const weft_tensor* const* tensors, Executor& executor, std::span<void*> blocks,
                 KeptState* state = nullptr);

/// After `bind_inputs`, refuses outputs of another type or shape.
void check_outputs(const weft_signature& signature, const weft_executable& executable,
                   const weft_tensor* const* tensors, Executor& executor);

/// Gives the types and shapes of the outputs for these inputs, and for a state that is not set.
void infer_outputs(const weft_signature& signature, const weft_executable& executable,
                   const weft_tensor* const* tensors, weft_tensor* const* outputs);

/// Refuses null or misaligned data, and an output that overlaps another tensor, unless it is the input that
/// it updates. Skips null entries.
void check_memory(const weft_signature& signature, const weft_tensor* const* tensors);

}  // namespace weft::aot
