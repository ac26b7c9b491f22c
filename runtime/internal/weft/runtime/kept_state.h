#pragma once
// The tensors that a workspace carries from one run to the next.

#include <memory>

#include "weft/runtime/dtype.h"
#include "weft/runtime/executor.h"

namespace weft {

/// A run calls `add_inputs` after the other inputs, `make_room` after the checks, and `keep` if it has
/// succeeded. `blocks` start with that of the first state.
class KeptState {
 public:
  /// `executable` must outlive it.
  explicit KeptState(const weft_executable& executable);

  /// A state that is not set gets zeros, in the shape that the other inputs ask for. Throws `Error` if one
  /// that is set has another.
  void add_inputs(Executor& executor, std::span<void*> blocks);
  void make_room(Executor& executor, std::span<void*> blocks);
  void keep(Executor& executor, std::span<void* const> blocks);
  void reset();

  // These take the declared order of the axes. A state that is not set has no elements.
  [[nodiscard]] std::vector<int64_t> shape(size_t index) const;
  void read(size_t index, void* destination) const;
  void write(size_t index, std::span<const int64_t> shape, const void* source);

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* memory) const;
  };
  struct Entry {
    const weft_state* declared;
    std::span<int64_t> extents;  ///< As stored.
    std::unique_ptr<std::byte, Unmap> memory = {nullptr, {0}};
    bool is_set = false;

    [[nodiscard]] size_t bytes_for(std::span<const int64_t> shape) const;
    [[nodiscard]] std::string type_text(std::span<const int64_t> stored) const;
    void grow(size_t bytes);
    /// Calls `copy` for each stretch that is whole in both orders, with its declared and its stored offset.
    template <class Copy>
    void for_each_stretch(const Copy& copy) const;
  };

  /// The part of these sizes of the executable that is about the states.
  std::span<const int64_t> own(Executor& executor, const weft_range& sizes) const;

  const weft_executable* executable_;
  std::vector<int64_t> extents_;
  std::vector<Entry> entries_;
};

}  // namespace weft
