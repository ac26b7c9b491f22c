#pragma once
// Lets a script notice a C++ assignment to an `Expr` or a `Tensor`, which it cannot record.

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace weft {

/// When the handle that holds this got its value. Assigning to a handle records nothing, so a script refuses
/// that inside a loop or a branch which is younger than the handle.
class HandleAge {
 public:
  HandleAge() = default;
  /// For a handle with no value yet.
  explicit HandleAge(std::nullptr_t) : made_at_(never) {}
  HandleAge(const HandleAge& other) noexcept : made_at_(other.made_at_ == never ? never : now()) {}
  HandleAge& operator=(const HandleAge& /*other*/) noexcept {
    if (made_at_ == never) made_at_ = now();
    if (made_at_ != now()) note_assignment();
    return *this;
  }

 private:
  friend class Recorder;
  static constexpr uint64_t never = UINT64_MAX;
  static std::atomic<uint64_t> blocks_opened;

  static uint64_t now() { return blocks_opened.load(std::memory_order_relaxed); }
  void note_assignment() const noexcept;

  uint64_t made_at_ = now();
};

}  // namespace weft
