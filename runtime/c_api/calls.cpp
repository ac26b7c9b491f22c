// Argument checks and error reporting for the C interface.

#include "calls.h"

#include <algorithm>
#include <cstdio>
#include <new>
#include <vector>

#include "weft/runtime/allocate.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/error.h"

namespace weft::aot {
namespace {

static_assert(static_cast<int>(bf16) == WEFT_BF16 && static_cast<int>(u8) == WEFT_U8);

// A fixed size, so that running out of memory can be reported too.
thread_local char last_error[2048];

bool is_dtype(int32_t dtype) { return dtype >= WEFT_BOOL && dtype <= WEFT_BF16; }
bool is_rank(int32_t rank) { return rank >= 0 && rank <= WEFT_MAX_RANK; }
std::span<const int64_t> shape_of(const weft_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

/// Above `max_elements` for any shape that a kernel cannot take.
int64_t count_elements(const weft_tensor& tensor) {
  int64_t count = 1;
  for (const int64_t extent : shape_of(tensor)) {
    if (extent < 0 || extent > max_elements) return max_elements + 1;
    count = std::min(count * extent, max_elements + 1);
  }
  return count;
}

std::string title(const weft_signature& signature, size_t index) {
  const std::string role = static_cast<int32_t>(index) < signature.input_count ? "input '" : "output '";
  return role + signature.parameters[index].name + "'";
}

void check_data(const weft_signature& signature, size_t index, const weft_tensor& tensor) {
  if (tensor.data == nullptr) refuse(signature, "the data of " + title(signature, index) + " is null");
  if (reinterpret_cast<uintptr_t>(tensor.data) % size_in_bytes(static_cast<DType>(tensor.dtype)) != 0)
    refuse(signature, "the data of " + title(signature, index) + " is not aligned for its elements");
}

bool overlap(const weft_tensor& a, const weft_tensor& b) {
  const auto start = [](const weft_tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data); };
  return std::max(start(a), start(b)) <
         std::min(start(a) + weft_tensor_bytes(&a), start(b) + weft_tensor_bytes(&b));
}

}  // namespace

void refuse(const weft_signature& signature, const std::string& message, weft_status status) {
  throw CallFailure{status, std::string(signature.name) + ": " + message};
}

weft_status report_exception() noexcept {
  try {
    throw;
  } catch (const CallFailure& refusal) {
    return weft_set_error(refusal.status, refusal.message.c_str());
  } catch (const OutOfMemory& error) {
    return weft_set_error(WEFT_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return weft_set_error(WEFT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return weft_set_error(WEFT_FAILED_CHECK, error.what());
  }
}

void require_pointer(const void* pointer, const char* what) {
  if (pointer == nullptr) throw CallFailure{WEFT_BAD_ARGUMENT, std::string(what) + " is null"};
}

Context make_context(int threads, weft_host_parallel parallel, void* host) {
  try {
    const int count = threads == 0 ? available_cores() : threads;
    return parallel == nullptr ? Context(count) : Context(count, parallel, host);
  } catch (const Error& error) {
    throw CallFailure{WEFT_BAD_ARGUMENT, error.what()};
  }
}

weft_tensor take_tensor(const weft_parameter& parameter, const int64_t*& extents) {
  weft_tensor tensor{nullptr, parameter.dtype, parameter.rank, {}};
  std::copy_n(extents, parameter.rank, tensor.shape);
  extents += parameter.rank;
  return tensor;
}

std::string describe(const weft_tensor& tensor) {
  if (!is_dtype(tensor.dtype)) return "of the unknown type " + std::to_string(tensor.dtype);
  if (!is_rank(tensor.rank)) return "of rank " + std::to_string(tensor.rank);
  std::string text = to_string(static_cast<DType>(tensor.dtype)) + "[";
  for (const int64_t extent : shape_of(tensor))
    text.append(text.back() == '[' ? "" : ", ").append(std::to_string(extent));
  return text + "]";
}

void check_type(const weft_signature& signature, size_t index, const weft_tensor* tensor) {
  const weft_parameter& parameter = signature.parameters[index];
  if (tensor == nullptr) refuse(signature, title(signature, index) + " is null");
  if (tensor->dtype != parameter.dtype || tensor->rank != parameter.rank) {
    refuse(signature,
           title(signature, index) + " must be " + parameter.type + ", but is " + describe(*tensor));
  }
  if (count_elements(*tensor) > max_elements) {
    refuse(signature, title(signature, index) + " is " + describe(*tensor) +
                          ", but no extent may be negative and a tensor holds at most " +
                          std::to_string(max_elements) + " elements");
  }
}

void check_shape(const weft_signature& signature, size_t index, const weft_tensor& tensor,
                 const weft_tensor& wanted) {
  if (std::ranges::equal(shape_of(tensor), shape_of(wanted))) return;
  const std::string declared = signature.parameters[index].type;
  const std::string here = declared == describe(wanted) ? "" : ", here " + describe(wanted);
  refuse(signature, title(signature, index) + " must be " + declared + here + ", but is " + describe(tensor));
}

void bind_inputs(const weft_signature& signature, const weft_executable& executable,
                 const weft_tensor* const* tensors, Executor& executor, std::span<void*> blocks,
                 KeptState* state) {
  executor.start(executable);
  for (int32_t i = 0; i < signature.input_count; ++i) {
    check_type(signature, i, tensors[i]);
    executor.add_input(shape_of(*tensors[i]));
    blocks[i] = tensors[i]->data;
  }
  try {
    if (state != nullptr) state->add_inputs(executor, blocks.subspan(signature.input_count));
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    refuse(signature, error.what());
  }
  const int64_t* extents = executor.values(executable.input_extents).data();
  for (int32_t i = 0; i < signature.input_count; ++i)
    check_shape(signature, i, *tensors[i], take_tensor(signature.parameters[i], extents));
  for (const weft_step& step : std::span(executable.steps, executable.check_count)) {
    if (step.kind == WEFT_STEP_REQUIRE) continue;
    const int32_t input = executable.places[step.places.first].block;
    if (input < signature.input_count) check_data(signature, input, *tensors[input]);
  }
  if (const weft_step* failed = executor.check(blocks)) refuse(signature, executor.refusal(*failed));
}

void check_outputs(const weft_signature& signature, const weft_executable& executable,
                   const weft_tensor* const* tensors, Executor& executor) {
  const int64_t* extents = executor.values(executable.output_bounds).data();
  for (size_t i = signature.input_count; i < parameters(signature).size(); ++i) {
    const weft_tensor bound = take_tensor(signature.parameters[i], extents);
    if (std::ranges::count(shape_of(bound), -1) == 0) {
      check_type(signature, i, tensors[i]);
      check_shape(signature, i, *tensors[i], bound);
    } else if (tensors[i] != nullptr && tensors[i]->data != nullptr) {
      refuse(signature, title(signature, i) +
                            " has a size with no bound, so it stays in the workspace; pass null for it, and "
                            "call weft_workspace_output");
    }
  }
}

void infer_outputs(const weft_signature& signature, const weft_executable& executable,
                   const weft_tensor* const* tensors, weft_tensor* const* outputs) {
  Executor executor;
  KeptState state(executable);
  std::vector<void*> blocks(signature.input_count + executable.state_count);
  bind_inputs(signature, executable, tensors, executor, blocks, &state);
  for (int32_t i = 0; i < signature.output_count; ++i) require_pointer(outputs[i], "an output");
  const int64_t* extents = executor.values(executable.output_bounds).data();
  for (int32_t i = 0; i < signature.output_count; ++i)
    *outputs[i] = take_tensor(signature.parameters[signature.input_count + i], extents);
}

void check_memory(const weft_signature& signature, const weft_tensor* const* tensors) {
  for (size_t i = 0; i < parameters(signature).size(); ++i) {
    if (tensors[i] == nullptr || weft_tensor_bytes(tensors[i]) == 0) continue;
    const weft_tensor& tensor = *tensors[i];
    check_data(signature, i, tensor);
    for (size_t j = 0; j < i && static_cast<int32_t>(i) >= signature.input_count; ++j) {
      if (tensors[j] == nullptr) continue;
      const bool is_in_place =
          signature.parameters[i].updates == static_cast<int32_t>(j) && tensor.data == tensors[j]->data;
      if (!is_in_place && overlap(tensor, *tensors[j])) {
        refuse(signature, title(signature, i) + " overlaps " + title(signature, j));
      }
    }
  }
}

}  // namespace weft::aot

const char* weft_last_error() { return weft::aot::last_error; }

weft_status weft_set_error(weft_status status, const char* message) {
  if (message != weft::aot::last_error) {
    std::snprintf(weft::aot::last_error, sizeof(weft::aot::last_error), "%s",
                  message == nullptr ? "" : message);
  }
  return status;
}

size_t weft_tensor_bytes(const weft_tensor* tensor) {
  if (tensor == nullptr || !weft::aot::is_dtype(tensor->dtype) || !weft::aot::is_rank(tensor->rank)) return 0;
  const int64_t count = weft::aot::count_elements(*tensor);
  return count > weft::max_elements ? 0
                                    : count * weft::size_in_bytes(static_cast<weft::DType>(tensor->dtype));
}
