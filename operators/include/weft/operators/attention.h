#pragma once
// Scaled dot-product attention, and rotary position embedding.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// Where queries, keys or values lie in a tensor of rank 4, whose last axis runs along one head.
struct Heads {
  SymbolicType type;
  std::vector<int64_t> axes = {0, 1, 2};  ///< Those of the batch, the heads and the positions.
  // The heads that are used. By default, all from `first` on.
  int64_t first = 0;
  std::optional<int64_t> count = {};

  [[nodiscard]] const Dim& batch() const { return type.shape.at(axes.at(0)); }
  [[nodiscard]] const Dim& length() const { return type.shape.at(axes.at(2)); }
  /// These two must be constants.
  [[nodiscard]] int64_t heads() const;
  [[nodiscard]] int64_t size() const;
};

/// What a query gets whose softmax is not defined.
enum class UndefinedRows : uint8_t {
  zero_if_hidden,  ///< Zeros if it sees no key, and NaN if a score is NaN or infinite.
  zero,
  nan,
};

/// Query `i` is at the position `i + offsets(b)`, and sees the keys from `before` earlier to `after` later.
struct Attention {
  Heads q, k, v;                     ///< Each head of keys and values serves a run of the query heads.
  std::optional<double> scale = {};  ///< By default, one over the root of a head's size.
  double cap = 0;                    ///< If above 0, scores become `cap * tanh(score / cap)`.
  /// Broadcasts to (batch, heads, queries, keys). False or minus infinity hides a key, and other floats are
  /// added.
  std::optional<SymbolicType> mask = {};
  bool mask_replaces = false;       ///< Whether a float other than 0 takes the score's place instead.
  int64_t before = -1, after = -1;  ///< -1 is no limit, so `after = 0` makes it causal.
  bool has_offsets = false;         ///< i32[batch]. Without, they are 0.
  bool has_lengths = false;         ///< i32[batch]: later keys and values are never read.
  bool has_sinks = false;           ///< For each head, the score of a further key whose value is 0.
  UndefinedRows undefined = UndefinedRows::zero_if_hidden;
  bool positions_first = false;  ///< Whether the result has its positions before its heads.

  /// The parameters of an operator that `attention` made.
  static Attention of(const Operator& op);
};

/// Kind "attention". The inputs "q", "k" and "v" are followed by those of "mask", "offsets", "lengths" and
/// "sinks" that it has. The output "y" is (batch, heads, queries, size). Halves are widened to f32.
Operator attention(const Attention& parameters);

/// Kind "rotary": turns pairs among the first `turned` elements of the last axis of "x". A pair is two
/// neighbours, or else lies `turned / 2` apart. "cos" and "sin" broadcast along the other axes, and have an
/// element for each pair or for each of those elements.
Operator rotary(const SymbolicType& x, const SymbolicType& cos, const SymbolicType& sin, int64_t turned,
                bool interleaved = false);

}  // namespace weft::ops
