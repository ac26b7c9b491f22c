#pragma once
// Runs the steps of a `weft_executable`, for the JIT and for generated libraries alike.

#include <span>
#include <string>
#include <vector>

#include "weft/runtime/context.h"
#include "weft/runtime/executable.h"

namespace weft {

/// What one thread needs to run executables. A run is `start`, `add_input` for each input, `check` and `run`.
/// Once it has met an executable, it allocates nothing for it.
class Executor {
 public:
  /// `executable` must outlive the run.
  void start(const weft_executable& executable);
  void add_input(std::span<const int64_t> shape);
  /// Takes back the last `count` extents that were added.
  void drop_extents(size_t count);

  /// Takes the steps that need only the inputs, which are the first `blocks`. Gives the first requirement
  /// that fails, or null.
  [[nodiscard]] const weft_step* check(std::span<void* const> blocks);
  /// Its message, with the values of the named sizes.
  [[nodiscard]] std::string refusal(const weft_step& failed);

  /// `blocks` are where the places point. Throws `Error` if a kernel or a requirement fails.
  void run(Context& context, std::span<void* const> blocks);
  void run_step(const weft_step& step, Context& context, std::span<void* const> blocks);
  /// Those after the checks.
  [[nodiscard]] std::span<const weft_step> steps() const;

  [[nodiscard]] int64_t value(int32_t term);
  /// Valid until the next call.
  [[nodiscard]] std::span<const int64_t> values(const weft_range& sizes);

 private:
  [[nodiscard]] double evaluate(const weft_size_term& term) const;
  [[nodiscard]] void* address_of(const weft_place& place, std::span<void* const> blocks);
  [[nodiscard]] bool passes(const weft_step& step, std::span<void* const> blocks);
  void call(const weft_step& step, Context& context, std::span<void* const> blocks);

  const weft_executable* executable_ = nullptr;
  size_t extents_given_ = 0;
  std::vector<int64_t> dimensions_;
  std::vector<double> terms_;  ///< The values of those that have been evaluated.
  std::vector<int64_t> listed_;
  // The arguments of one call.
  std::vector<void*> buffers_;
  std::vector<int32_t> sizes_;
};

}  // namespace weft
