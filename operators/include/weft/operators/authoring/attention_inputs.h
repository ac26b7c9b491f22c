#pragma once
// The inputs of attention, as its definition and its variants read them.

#include "weft/dsl/script.h"
#include "weft/operators/attention.h"

namespace weft::ops {

class AttentionInputs {
 public:
  /// Refuses parameters that do not fit each other.
  explicit AttentionInputs(Attention given);

  [[nodiscard]] Expr query(const Expr& b, const Expr& head, const Expr& i, const Expr& d) const;
  /// `head` counts the query heads here too.
  [[nodiscard]] Expr key(const Expr& b, const Expr& head, const Expr& j, const Expr& d) const;
  [[nodiscard]] Expr value(const Expr& b, const Expr& head, const Expr& j, const Expr& e) const;
  /// What the mask adds to a score. Minus infinity hides the key.
  [[nodiscard]] Expr bias(const Expr& b, const Expr& head, const Expr& i, const Expr& j) const;
  /// Minus infinity if there is none.
  [[nodiscard]] Expr sink(const Expr& head) const;

  [[nodiscard]] Expr position(const Expr& b, const Expr& i) const;
  /// The keys that the query at a position may see.
  [[nodiscard]] Expr first_key(const Expr& position) const;
  [[nodiscard]] Expr end_of_keys(const Expr& b, const Expr& position) const;

  [[nodiscard]] Expr capped(const Expr& score) const;
  /// `score + bias`, but hidden whatever the score if `bias` hides it.
  [[nodiscard]] Expr biased(const Expr& score, const Expr& bias) const;
  /// An element of the result, from its weighted values and the total of their weights.
  [[nodiscard]] Expr result(const Expr& weighted, const Expr& total) const;

  [[nodiscard]] Array output(Script& s) const;
  [[nodiscard]] std::vector<Expr> in_output(const Expr& b, const Expr& head, const Expr& i,
                                            const Expr& e) const;

  Attention parameters;  ///< With every default filled in.
  TensorList tensors;
  DType type;  ///< Of the arithmetic.
  Dim batch = 0, queries = 0, keys = 0;
  int64_t heads = 0, key_size = 0, value_size = 0;

 private:
  Tensor mask_, offsets_, lengths_, sinks_;
};

/// What is subtracted from scores before they are exponentiated: their greatest, unless all are hidden.
inline Expr softmax_base(const Expr& top) { return select(top == lowest(top.dtype()), 0, top); }

}  // namespace weft::ops
