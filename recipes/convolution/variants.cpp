// Convolutions that take their weights in the order in which a kernel reads them.

#include "weft/recipes/variants.h"

#include "weft/dsl/compose.h"
#include "weft/dsl/stage.h"
#include "weft/operators/authoring/conv_image.h"
#include "weft/operators/expanded_depthwise.h"
#include "weft/runtime/fail.h"

namespace weft::ops {

PackedVariant conv2d_direct(const Conv2d& conv, int panel) {
  const Shape result = conv.result_nhwc();
  const int64_t filters = conv.weights[0] / conv.groups;
  const Axis group("group", conv.groups);
  const Axis k("k", conv.weights[1]);
  const Axis kh("kh", conv.weights[2]);
  const Axis kw("kw", conv.weights[3]);

  const Tensor w = input("w", {conv.image.dtype, conv.weights});
  const Axis block("panel", ceil_div(filters, panel));
  const Axis lane("c", panel);
  const Expr filter = block * panel + lane;
  const Tensor packed = compute("packed", {group, block, kh, kw, k, lane},
                                select(filter < filters, w(group * filters + filter, k, kh, kw), 0));

  const PaddedImage x(conv);
  const Tensor panels = input("w", packed.type());
  const ImageAxes at(result);
  const Axis pixel("pixel", result[1] * result[2]);
  const Axis c("c", filters);
  const Expr product =
      x.tap(at.n, pixel / result[2], pixel % result[2], kh, kw, group * conv.weights[1] + k) *
      panels(group, c / panel, kh, kw, k, c % panel);
  const Tensor total = compute("sum", {at.n, pixel, group, c}, sum(product, {kh, kw, k}));
  const Tensor y = compute("y", at.in(conv.output_layout),
                           total(at.n, at.h * result[2] + at.w, at.c / filters, at.c % filters));
  return {Operator("conv2d_direct", {x.input(), panels}, y), Operator("pack_conv2d", w, packed)};
}

PackedVariant conv2d_depthwise(const Conv2d& conv) {
  const ImageAxes at(conv.result_nhwc());
  if (!conv.is_depthwise()) {
    fail("conv2d_depthwise needs one filter a channel, not weights {} in {} groups", to_string(conv.weights),
         conv.groups);
  }
  const Axis kh("kh", conv.weights[2]);
  const Axis kw("kw", conv.weights[3]);
  const Tensor w = input("w", {conv.image.dtype, conv.weights});
  const Tensor packed = compute("packed", {kh, kw, at.c}, w(at.c, 0, kh, kw));

  const PaddedImage x(conv);
  const Tensor taps = input("w", packed.type());
  const Tensor total = compute("sum", at.in(Layout::nhwc),
                               sum(x.tap(at.n, at.h, at.w, kh, kw, at.c) * taps(kh, kw, at.c), {kh, kw}));
  const Tensor y = compute("y", at.in(conv.output_layout), total(at.in(Layout::nhwc)));
  return {Operator("conv2d_depthwise", {x.input(), taps}, y), Operator("pack_depthwise", w, packed)};
}

Operator expanded_depthwise_packed(const Operator& op, int panel) {
  const Conv2d expand = expansion_of(op);
  const Operator second = conv2d_depthwise(depthwise_of(op)).op;
  std::vector<Tensor> inputs = op.inputs();
  const Tensor& x = inputs[0];
  const Tensor panels = inputs[1] = input("w", conv2d_direct(expand, panel).op.inputs()[1].type());
  const Tensor taps = inputs[2] = input("taps", second.inputs()[1].type());

  const ImageAxes at(expand.result_nhwc());
  const Axis k("k", expand.weights[1]);
  const Tensor product =
      compute("product", at.in(Layout::nhwc),
              sum(x(at.n, at.h, at.w, k) * panels(0, at.c / panel, 0, 0, k, at.c % panel), k));
  const Stage& activation = *op.stages().at(1);
  const Expr value = ir::rewrite(activation.values[0], [&](const Expr& expr) {
    return expr->op == Op::load && expr->tensor.stage() == op.stages()[0] ? ir::load(product, expr->args)
                                                                          : expr;
  });
  const Tensor expanded = compute("expanded", activation.axes, value);
  return {"expanded_depthwise_packed", inputs, instantiate(second, {expanded, taps})};
}

}  // namespace weft::ops
