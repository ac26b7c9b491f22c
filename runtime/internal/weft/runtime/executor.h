#pragma once
// Runs the steps of a `weft_executable`, for the JIT and for generated libraries alike.

#include <span>
#include <vector>

#include "weft/runtime/context.h"
#include "weft/runtime/executable.h"

namespace weft {

/// What one thread needs to run an executable, which must outlive it. Running allocates nothing.
class Executor {
 public:
  explicit Executor(const weft_executable& executable);

  /// `blocks` are where the places point. Throws `Error` if a kernel or a requirement fails.
  void run(Context& context, std::span<void* const> blocks);
  void run_step(const weft_step& step, Context& context, std::span<void* const> blocks);

  [[nodiscard]] std::span<const weft_step> steps() const;
  /// The dynamic dimensions, as the steps so far have set them.
  [[nodiscard]] std::span<const int32_t> dimensions() const { return dimensions_; }

 private:
  void call(const weft_step& step, Context& context, std::span<void* const> blocks);

  const weft_executable* executable_;
  std::vector<int32_t> dimensions_;
  // The arguments of one call.
  std::vector<void*> buffers_;
  std::vector<int32_t> sizes_;
};

/// The value of the term at `position`.
double evaluate_size(const weft_executable& executable, int32_t position,
                     std::span<const int32_t> dimensions);

/// Writes `executable.extents.count` numbers.
void evaluate_extents(const weft_executable& executable, std::span<const int32_t> dimensions,
                      int64_t* extents);

}  // namespace weft
