// A dense layer that takes its weights in panels.

#include "weft/recipes/variants.h"

#include "weft/operators/authoring/defining.h"
#include "weft/operators/matmul.h"

namespace weft::ops {

PackedVariant dense_packed(const TensorType& x, const Shape& w, bool transposed_w, int panel) {
  const Shape result = dense(x, w, transposed_w).outputs()[0].type().shape;
  const Axis k("k", x.shape.back());
  const Tensor weights = input("w", {x.dtype, w});
  const Axis block("panel", ceil_div(result.back(), panel));
  const Axis lane("c", panel);
  const Expr column = block * panel + lane;
  const Tensor packed =
      compute("packed", {block, k, lane},
              select(column < result.back(), transposed_w ? weights(column, k) : weights(k, column), 0));

  const Tensor rows = input("x", x);
  const Tensor panels = input("w", packed.type());
  const FlatRows flat(result);
  const Axis c("c", result.back());
  const Tensor total =
      compute("sum", {flat.row, c}, sum(rows(flat.element(k)) * panels(c / panel, k, c % panel), k));
  return {Operator("dense_packed", {rows, panels},
                   compute("y", flat.axes, total(flat.row_at_axes, flat.axes.back()))),
          Operator("pack_dense", weights, packed)};
}

}  // namespace weft::ops
