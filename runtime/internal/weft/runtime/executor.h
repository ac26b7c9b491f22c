#pragma once
// Runs the steps of a `weft_executable`, for the JIT and for generated libraries alike.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/runtime/context.h"
#include "weft/runtime/error.h"
#include "weft/runtime/executable.h"

namespace weft {

/// A run has reached a branch or a loop that was compiled for other sizes of the inputs.
class UnmetAssumption : public Error {
 public:
  using Error::Error;
};

/// Memory that a run allocates or is given.
struct Block {
  std::shared_ptr<std::byte> memory = {};
  size_t capacity = 0;

  [[nodiscard]] bool holds(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(memory.get()) < capacity;
  }
};

/// What one thread needs to run executables. A run is `start`, `add_input` for each input, `check` and `run`.
/// Once it has met an executable, it allocates only for a slot that has to grow.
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
  /// Takes one of the executable's steps, and gives the position of the next.
  [[nodiscard]] int32_t run_step(int32_t position, Context& context, std::span<void* const> blocks);

  [[nodiscard]] int64_t value(int32_t term);
  /// Valid until the next call.
  [[nodiscard]] std::span<const int64_t> values(const weft_range& sizes);
  /// Where the run has left an output.
  [[nodiscard]] void* output(size_t index, std::span<void* const> blocks);

  /// One that is emptied between runs is allocated anew.
  [[nodiscard]] std::span<Block> slots() { return slots_; }
  /// Counters otherwise go on from run to run.
  void reset_counters() { counters_.clear(); }

 private:
  [[nodiscard]] double evaluate(const weft_size_term& term) const;
  [[nodiscard]] void* address_of(const weft_place& place, std::span<void* const> blocks);
  [[nodiscard]] Block& slot_at(int32_t place) { return slots_[-1 - executable_->places[place].block]; }
  [[nodiscard]] int32_t after_jump(const weft_step& step, int32_t position);
  void set_dimension(int32_t term, int64_t value);
  void set_dimensions(const weft_step& step);
  void read_dimension(const weft_step& step, std::span<void* const> blocks);
  void make_room(const weft_step& step);
  void call(const weft_step& step, Context& context, std::span<void* const> blocks);

  const weft_executable* executable_ = nullptr;
  size_t extents_given_ = 0;
  int64_t loop_rounds_ = 0;
  std::vector<int64_t> dimensions_;
  std::vector<double> terms_;  ///< The values of those that have been evaluated.
  std::vector<int64_t> listed_;
  std::vector<Block> slots_;
  std::vector<int64_t> counters_;
  // The arguments of one call.
  std::vector<void*> buffers_;
  std::vector<int32_t> sizes_;
};

}  // namespace weft
