#pragma once
// What the libraries for PyTorch and ONNX Runtime share. Each is built for one kernel, which WEFT_HOSTED
// names.

#include <algorithm>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "weft/aot/library.h"

extern "C" const weft_hosted_kernel WEFT_HOSTED;

namespace weft::hosts {

inline const weft_kernel_library& library() { return *WEFT_HOSTED.library; }
inline const weft_signature& signature() { return library().signature; }

inline void check(weft_status status) {
  if (status != WEFT_OK) throw std::runtime_error(weft_last_error());
}

/// The tensors of one call: the inputs, and then the outputs.
class Call {
 public:
  Call() : tensors_(signature().input_count + signature().output_count) {
    for (weft_tensor& tensor : tensors_) pointers_.push_back(&tensor);
  }

  [[nodiscard]] weft_tensor& operator[](size_t position) { return tensors_[position]; }

  void set_input(size_t position, const void* data, int32_t dtype, std::span<const int64_t> shape) {
    weft_tensor& tensor = tensors_[position];
    // A rank that does not fit is refused with the rest.
    tensor = {const_cast<void*>(data), dtype, static_cast<int32_t>(shape.size()), {}};
    std::copy_n(shape.begin(), std::min<size_t>(shape.size(), WEFT_MAX_RANK), tensor.shape);
  }

  /// Gives the outputs their types and shapes.
  void infer() {
    check(weft_kernel_infer_v4(&library(), pointers_.data(), pointers_.data() + signature().input_count));
  }
  void run(weft_context* context) { check(weft_kernel_run_v4(&library(), context, pointers_.data())); }

 private:
  std::vector<weft_tensor> tensors_;
  std::vector<weft_tensor*> pointers_;
};

/// The calling thread's, made anew if `threads` has changed. With 0, it has a share for each core.
inline weft_context* context_for(int threads, weft_host_parallel parallel, void* host) {
  thread_local std::unique_ptr<weft_context, decltype(&weft_context_destroy)> context(nullptr,
                                                                                      weft_context_destroy);
  thread_local int made_for = 0;
  if (!context || made_for != threads) {
    weft_context* made = nullptr;
    check(weft_context_create_on_host(threads, parallel, host, &made));
    context.reset(made);
    made_for = threads;
  }
  return context.get();
}

}  // namespace weft::hosts
