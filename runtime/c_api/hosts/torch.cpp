// Registers a kernel with PyTorch, through its stable ABI.

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <array>

#include "hosted.h"

namespace weft::hosts {
namespace {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

// In the order of `weft_dtype`.
constexpr std::array scalar_types = {
    ScalarType::Bool,   ScalarType::Char,   ScalarType::Short,   ScalarType::Int,    ScalarType::Long,
    ScalarType::Byte,   ScalarType::UInt16, ScalarType::UInt32,  ScalarType::UInt64, ScalarType::Float,
    ScalarType::Double, ScalarType::Half,   ScalarType::BFloat16};

void on_torchs_threads(void* /*host*/, int32_t shares, weft_host_work work, void* job) {
  torch::stable::parallel_for(0, shares, 1, [&](int64_t begin, int64_t end) {
    for (int64_t share = begin; share < end; ++share) work(job, static_cast<int32_t>(share));
  });
}

void run(StableIValue* stack, uint64_t /*argument_count*/, uint64_t /*result_count*/) {
  const auto input_count = static_cast<size_t>(signature().input_count);
  std::vector<Tensor> given, dense, results;
  for (size_t i = 0; i < input_count; ++i) given.push_back(torch::stable::detail::to<Tensor>(stack[i]));
  Call call;
  for (const Tensor& tensor : given) {
    const size_t position = dense.size();
    const Tensor& input =
        dense.emplace_back(tensor.is_contiguous() ? tensor : torch::stable::contiguous(tensor));
    const auto dtype = std::ranges::find(scalar_types, input.scalar_type()) - scalar_types.begin();
    call.set_input(position, input.const_data_ptr(), static_cast<int32_t>(dtype),
                   {input.sizes().data(), input.sizes().size()});
  }
  call.infer();
  const std::span outputs(signature().parameters + input_count, signature().output_count);
  for (size_t i = 0; i < outputs.size(); ++i) {
    weft_tensor& output = call[input_count + i];
    if (outputs[i].updates < 0)
      results.push_back(torch::stable::empty({output.shape, static_cast<size_t>(output.rank)},
                                             scalar_types.at(output.dtype)));
    output.data = (outputs[i].updates < 0 ? results.back() : dense[outputs[i].updates]).mutable_data_ptr();
  }
  call.run(context_for(static_cast<int>(torch::stable::get_num_threads()), on_torchs_threads, nullptr));
  for (const weft_parameter& output : outputs) {
    if (output.updates >= 0 && !given[output.updates].is_contiguous())
      torch::stable::copy_(given[output.updates], dense[output.updates]);
  }
  for (size_t i = 0; i < results.size(); ++i) stack[i] = torch::stable::detail::from(results[i]);
}

}  // namespace
}  // namespace weft::hosts

STABLE_TORCH_LIBRARY_FRAGMENT(weft, library) {
  library.def((std::string(weft::hosts::signature().name) + WEFT_HOSTED.torch_schema).c_str());
}

STABLE_TORCH_LIBRARY_IMPL(weft, CPU, library) {
  library.impl(weft::hosts::signature().name, weft::hosts::run);
}

extern "C" [[gnu::visibility("default")]] const char* weft_torch_description() {
  return WEFT_HOSTED.description;
}
