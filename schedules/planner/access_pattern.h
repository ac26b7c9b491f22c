#pragma once
// How a compute stage walks through memory, for choosing its schedule.

#include "weft/dsl/stage.h"

namespace weft {

class AccessPattern {
 public:
  explicit AccessPattern(const Stage& stage);

  /// Roughly what it costs to read one vector along `axis` from every operand, in loads.
  [[nodiscard]] int vector_cost(const Axis& axis) const;
  /// Whether every operand sees `outer` and then `inner` as one run.
  [[nodiscard]] bool runs_on(const Axis& outer, const Axis& inner) const;
  /// Whether some operand that varies along `along` is the same for every value of `axis`.
  [[nodiscard]] bool is_reused(const Axis& axis, const Axis& along) const;
  /// Whether some operand is contiguous along `outer`, and far from it along `inner`.
  [[nodiscard]] bool is_transposed(const Axis& outer, const Axis& inner) const;
  /// The widest type that the stage reads or writes.
  [[nodiscard]] DType widest_type() const { return widest_; }

 private:
  /// In elements; nothing if it is not a constant.
  [[nodiscard]] static std::optional<int64_t> stride(const Expr& offset, const Axis& axis);

  std::vector<Expr> offsets_;
  DType widest_ = u8;
};

/// An extent, or a guess at it if it is not a constant.
int64_t likely_extent(const Axis& axis);
int64_t likely_count(const std::vector<Axis>& axes);

/// Roughly the instructions that one value of `stage` takes, index arithmetic aside.
int64_t operation_count(const Stage& stage);

}  // namespace weft
