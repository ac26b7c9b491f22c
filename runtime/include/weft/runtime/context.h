#pragma once
// The threads and scratch memory that a caller lends to kernels.

#include <memory>

#include "weft/runtime/kernel_abi.h"

namespace weft {

/// The cores that this process may use, after CPU affinity and container quotas.
int available_cores();

/// The thread pool and scratch memory that kernels run with. One thread uses a context at a time. Its arenas
/// keep what they grew to, so a warm run does not allocate. After a fork, the child starts threads of its
/// own.
class Context {
 public:
  /// `threads` counts the calling thread.
  explicit Context(int threads = available_cores());
  /// Starts no threads. Parallel loops hand up to `threads` shares to `parallel`, which is given `host`.
  Context(int threads, weft_host_parallel parallel, void* host);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  [[nodiscard]] int threads() const;

  /// Calls `kernel` with no checks. Throws `Error` with its message if it fails, and stays usable.
  void run(weft_kernel_function kernel, void* const* buffers, const int32_t* sizes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
