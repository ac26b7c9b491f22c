#pragma once
// The greedy choice among boxes, which every kind of non-maximum suppression makes.

#include "weft/operators/authoring/scripting.h"
#include "weft/operators/nms.h"

namespace weft::ops {

struct Box {
  Expr left, top, right, bottom;

  /// From two opposite corners, in any order.
  static Box between(const Expr& x1, const Expr& y1, const Expr& x2, const Expr& y2);
};

/// Visits candidates in order, and keeps each that no earlier survivor overlaps too much.
struct GreedyChoice {
  std::function<Box(const Expr& candidate)> box;
  /// Asked only of boxes whose union has an area.
  std::function<Expr(const Expr& iou)> is_too_much;
  /// Records a survivor, and says whether it suppresses others.
  std::function<Expr(const Expr& candidate)> keep;

  /// Scratch for `run`, for so many survivors.
  static Array survivors(Script& s, DType type, const Dim& most);
  /// Stops once `limit` candidates have survived.
  void run(Script& s, const Array& survivors, const Expr& begin, const Expr& end, const Expr& limit) const;
};

/// The stage of `non_max_suppression`. It reads `indices` only to return them.
std::vector<Tensor> suppress_rows(const Tensor& data, const Tensor& valid_count, const Tensor& indices,
                                  const Suppression& options);

}  // namespace weft::ops
