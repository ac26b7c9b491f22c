// Convolutions that take their weights in the order in which a kernel reads them.

#include "weft/recipes/variants.h"

#include "weft/dsl/compose.h"
#include "weft/dsl/stage.h"
#include "weft/operators/authoring/conv_image.h"
#include "weft/operators/expanded_depthwise.h"
#include "weft/runtime/fail.h"

namespace weft::ops {

Operator pack_pointwise(const Conv2d& conv, int panel) {
  const Tensor w = input("w", {conv.image.dtype, conv.weights});
  const Axis block("panel", ceil_div(conv.weights[0], panel));
  const Axis k("k", conv.weights[1]);
  const Axis lane("c", panel);
  const Expr filter = block * panel + lane;
  return {"pack_pointwise", w,
          compute("packed", {block, k, lane}, select(filter < conv.weights[0], w(filter, k, 0, 0), 0))};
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

PackedVariant conv2d_grouped(const Conv2d& conv) {
  const int64_t size = conv.weights[1];
  if (conv.weights[0] != conv.groups * size) {
    fail("conv2d_grouped needs as many filters as channels, not weights {} in {} groups",
         to_string(conv.weights), conv.groups);
  }
  const ImageAxes at(conv.result_nhwc());
  const Axis kh("kh", conv.weights[2]);
  const Axis kw("kw", conv.weights[3]);
  const Axis k("k", size);
  const Expr member = (at.c + k) % static_cast<int>(size);
  const Tensor w = input("w", {conv.image.dtype, conv.weights});
  const Tensor packed = compute("packed", {kh, k, kw, at.c}, w(at.c, member, kh, kw));

  const PaddedImage x(conv);
  const Tensor taps = input("w", packed.type());
  const Expr channel = at.c - at.c % static_cast<int>(size) + member;
  const Tensor total =
      compute("sum", at.in(Layout::nhwc),
              sum(x.tap(at.n, at.h, at.w, kh, kw, channel) * taps(kh, k, kw, at.c), {kh, k, kw}));
  const Tensor y = compute("y", at.in(conv.output_layout), total(at.in(Layout::nhwc)));
  return {Operator("conv2d_grouped", {x.input(), taps}, y), Operator("pack_grouped", w, packed)};
}

Operator expanded_depthwise_packed(const Operator& op, int panel) {
  const Conv2d expand = expansion_of(op);
  const Operator second = conv2d_depthwise(depthwise_of(op)).op;
  std::vector<Tensor> inputs = op.inputs();
  const Tensor& x = inputs[0];
  const Tensor panels = inputs[1] = input("w", pack_pointwise(expand, panel).outputs()[0].type());
  const Tensor taps = inputs[2] = input("taps", second.inputs()[1].type());

  const ImageAxes at(expand.result_nhwc());
  const Axis k("k", expand.weights[1]);
  const Tensor product = compute("product", at.in(Layout::nhwc),
                                 sum(x(at.n, at.h, at.w, k) * panels(at.c / panel, k, at.c % panel), k));
  const Stage& activation = *op.stages().at(1);
  const Expr value = ir::rewrite(activation.values[0], [&](const Expr& expr) {
    return expr->op == Op::load && expr->tensor.stage() == op.stages()[0] ? ir::load(product, expr->args)
                                                                          : expr;
  });
  const Tensor expanded = compute("expanded", activation.axes, value);
  return {"expanded_depthwise_packed", inputs, instantiate(second, {expanded, taps})};
}

}  // namespace weft::ops
