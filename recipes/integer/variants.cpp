// Integer dense layers and convolutions whose operands are laid out for dot-product instructions.

#include "weft/recipes/integer_variants.h"

#include <functional>

#include "weft/dsl/integer_math.h"
#include "weft/operators/authoring/conv_image.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/authoring/quantized_parts.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// A quantized value as `type`. A wider type has the zero point subtracted. Between u8 and i8 the top bit is
// flipped, which shifts the value by 128.
Expr staged_value(const Expr& quantized, const Expr& zero, DType type) {
  if (size_in_bytes(type) > 1) return cast(type, widening_sub(quantized, zero));
  return quantized.dtype() == type ? quantized : cast(type, cast(u8, quantized) ^ 0x80);
}

// The weights of each group as panels of columns: "packed" is (group, panel, step, c, j), and the steps run
// through the channels of one tap after another. Where activations keep their zero point, one more step holds
// the four bytes of each column's sum.
class Panels {
 public:
  struct Sizes {
    int64_t groups, filters, taps, channels;
  };
  using Weight = std::function<Expr(const Expr& filter, const Expr& tap, const Expr& channel)>;

  Panels(const Operator& op, const IntegerPacking& packing, const Sizes& sizes, const Weight& weight)
      : packing_(checked(op, packing)),
        sizes_(sizes),
        weights_(integer_weights(op)),
        zero_(op.inputs()[2]),
        packer_("pack_integers", op.inputs()[1], pack(weight)),
        input_(weft::input("w", packer_.outputs()[0].type())) {}

  /// The steps that cover the channels of one tap.
  [[nodiscard]] int64_t depth() const { return (sizes_.channels + packing_.steps - 1) / packing_.steps; }

  [[nodiscard]] Expr product(const Expr& activation, const Expr& group, const Expr& filter, const Expr& step,
                             const Expr& j) const {
    const Expr stored = at(group, filter, step, j);
    // The packer has clamped already. Saying so again proves to the generator that bytes cannot saturate.
    const bool needs_proof = packing_.activations == u8 && weights_ == IntegerWeights::seven_bits;
    return cast(i32, activation) * cast(i32, needs_proof ? weight_value(stored, weights_) : stored);
  }

  /// The sum of products for output channel `c`, less what the zero point added.
  [[nodiscard]] Expr corrected(const Expr& total, const Expr& c) const {
    if (!keeps_zero()) return total;
    const Axis column("c", sizes_.groups * sizes_.filters);
    Expr weights = constant(i32, 0);
    for (int byte = 0; byte < 4; ++byte) {
      const Expr stored = at(column / sizes_.filters, column % sizes_.filters, sizes_.taps * depth(), byte);
      weights = weights | cast(i32, cast(u8, stored)) << 8 * byte;
    }
    const Expr zero = cast(i32, staged_value(zero_(), zero_(), packing_.activations));
    return total - compute("excess", column, weights * zero)(c);
  }

  [[nodiscard]] PackedVariant variant(const Operator& op, const Tensor& y) const {
    return {Operator(op.name() + "_packed", {op.inputs()[0], input_, zero_}, y), packer_};
  }

 private:
  static IntegerPacking checked(const Operator& op, const IntegerPacking& packing) {
    const bool of_words = packing.activations == i16 && packing.steps > 0 &&
                          (packing.weights == i16 || packing.weights == op.inputs()[1].dtype());
    const bool of_bytes = (packing.activations == u8 || packing.activations == i8) && packing.steps == 4 &&
                          packing.weights == i8 && op.inputs()[1].dtype() == i8;
    if (packing.panel < 1 || (!of_words && !of_bytes)) {
      fail("{} cannot be packed as {} times {} in steps of {} and panels of {}", op.name(),
           to_string(packing.activations), to_string(packing.weights), packing.steps, packing.panel);
    }
    return packing;
  }

  [[nodiscard]] bool keeps_zero() const { return packing_.activations != i16; }

  [[nodiscard]] Expr at(const Expr& group, const Expr& filter, const Expr& step, const Expr& j) const {
    return input_(group, filter / packing_.panel, step, filter % packing_.panel, j);
  }

  [[nodiscard]] Tensor pack(const Weight& weight) const {
    const int64_t steps = sizes_.taps * depth();
    const Axis group("group", sizes_.groups);
    const Axis panel("panel", ceil_div(sizes_.filters, packing_.panel));
    const Axis step("step", steps + (keeps_zero() ? 1 : 0));
    const Axis c("c", packing_.panel);
    const Axis j("j", packing_.steps);
    const Expr column = panel * packing_.panel + c;
    const Expr filter = group * sizes_.filters + column;
    const Expr channel = step % depth() * packing_.steps + j;
    Expr value =
        select(step < steps && channel < sizes_.channels && column < sizes_.filters,
               cast(packing_.weights, weight_value(weight(filter, step / depth(), channel), weights_)), 0);
    if (keeps_zero()) {
      const Axis each("c", sizes_.groups * sizes_.filters);
      const Axis tap("tap", sizes_.taps);
      const Axis k("k", sizes_.channels);
      const Tensor sums =
          compute("sums", each, sum(cast(i32, weight_value(weight(each, tap, k), weights_)), {tap, k}));
      value = select(step == steps && column < sizes_.filters, cast(i8, sums(filter) >> j * 8), value);
    }
    return compute("packed", {group, panel, step, c, j}, value);
  }

  IntegerPacking packing_;
  Sizes sizes_;
  IntegerWeights weights_;
  Tensor zero_;
  Operator packer_;
  Tensor input_;
};

std::vector<Dim> padded_image(const Conv2d& conv) {
  std::vector<Dim> shape = conv.image_nhwc();
  for (size_t axis = 0; axis < 2; ++axis) {
    shape[1 + axis] = shape[1 + axis] + (conv.window.pads_before[axis] + conv.window.pads_after[axis]);
  }
  return shape;
}

Expr under_tap(const Window& window, size_t axis, const Expr& place, const Expr& tap) {
  return place * window.strides[axis] + tap * window.dilations[axis];
}

}  // namespace

Expr staged_pixel(const Operator& op, DType type, const std::array<Expr, 4>& nhwc, Expr exists) {
  const Conv2d conv = integer_conv2d_of(op);
  const std::vector<Dim> image = conv.image_nhwc();
  std::array<Expr, 4> at = nhwc;
  for (size_t axis = 0; axis < 2; ++axis) {
    Expr& index = at.at(1 + axis);
    index = index - conv.window.pads_before[axis];
    if (conv.window.pads_before[axis] > 0) exists = exists && index >= 0;
    if (conv.window.pads_after[axis] > 0) exists = exists && index < image[1 + axis];
  }
  const Tensor& x = op.inputs()[0];
  const Expr quantized =
      conv.input_layout == Layout::nhwc ? x(at[0], at[1], at[2], at[3]) : x(at[0], at[3], at[1], at[2]);
  const Expr zero = op.inputs()[2]();
  if (size_in_bytes(type) == 1) return staged_value(select(exists, quantized, zero), zero, type);
  const DType wide = type == i16 ? i16 : i32;
  return select(exists, cast(type, cast(wide, quantized) - cast(wide, zero)), 0);
}

PackedVariant integer_dense_packed(const Operator& dense, const IntegerPacking& packing) {
  if (dense.kind() != "integer_dense") fail("operator '{}' is not an integer_dense", dense.name());
  const Tensor& x = dense.inputs()[0];
  const Tensor& w = dense.inputs()[1];
  const std::vector<Dim>& result = dense.outputs()[0].shape();
  const bool transposed = dense.attributes().integer("transposed_w", 0) != 0;
  const int64_t channels = w.type().shape[transposed ? 1 : 0];
  const int64_t filters = w.type().shape[transposed ? 0 : 1];
  const Panels panels(dense, packing, {1, filters, 1, channels},
                      [&](const Expr& filter, const Expr& /*tap*/, const Expr& channel) {
                        return transposed ? w(filter, channel) : w(channel, filter);
                      });

  const FlatRows flat(result);
  const Axis& row = flat.row;
  const Axis& column = flat.axes.back();
  const Axis channel("c", panels.depth() * packing.steps);
  const Expr zero = dense.inputs()[2]();
  const Tensor staged = compute(
      "staged", {row, channel},
      select(channel < channels, staged_value(x(flat.element(channel)), zero, packing.activations), 0));

  const Axis c("c", result.back());
  const Axis k("k", panels.depth());
  const Axis j("j", packing.steps);
  const Tensor total =
      compute("sum", {row, c}, sum(panels.product(staged(row, k * packing.steps + j), 0, c, k, j), {k, j}));
  return panels.variant(dense,
                        compute("y", flat.axes, panels.corrected(total(flat.row_at_axes, column), column)));
}

PackedVariant integer_conv2d_direct(const Operator& conv, const IntegerPacking& packing) {
  const Conv2d shape = integer_conv2d_of(conv);
  const std::vector<Dim> result = shape.result_nhwc();
  const Shape& weights = shape.weights;
  const int64_t filters = weights[0] / shape.groups;
  const Panels panels(conv, packing, {shape.groups, filters, weights[2] * weights[3], weights[1]},
                      [&](const Expr& filter, const Expr& tap, const Expr& channel) {
                        return conv.inputs()[1](filter, channel, tap / weights[3], tap % weights[3]);
                      });

  const int64_t slots = panels.depth() * packing.steps;  // For the channels of one group.
  std::vector<Dim> padded = padded_image(shape);
  padded[3] = shape.groups * slots;
  const ImageAxes from(padded);
  const auto element = [&](const Expr& h, const Expr& w) {
    if (slots == weights[1]) return staged_pixel(conv, packing.activations, {from.n, h, w, from.c});
    return staged_pixel(conv, packing.activations,
                        {from.n, h, w, from.c / slots * weights[1] + from.c % slots},
                        from.c % slots < weights[1]);
  };

  const ImageAxes at(result);
  const Axis pixel("pixel", volume({result[1], result[2]}));
  const Axis group("group", shape.groups);
  const Axis c("c", filters);
  const Axis kh("kh", weights[2]);
  const Axis kw("kw", weights[3]);
  const Axis k("k", panels.depth());
  const Axis j("j", packing.steps);
  const Expr slot = group * slots + k * packing.steps + j;
  Expr activation;
  if (weights[2] * weights[3] == 1) {
    const Expr value = element(under_tap(shape.window, 0, pixel / result[2], 0),
                               under_tap(shape.window, 1, pixel % result[2], 0));
    activation = compute("staged", {from.n, pixel, from.c}, value)(at.n, pixel, slot);
  } else {
    const Tensor staged = compute("staged", from.in(Layout::nhwc), element(from.h, from.w));
    activation = staged(at.n, under_tap(shape.window, 0, pixel / result[2], kh),
                        under_tap(shape.window, 1, pixel % result[2], kw), slot);
  }
  const Expr step = (kh * weights[3] + kw) * panels.depth() + k;
  const Tensor total = compute("sum", {at.n, pixel, group, c},
                               sum(panels.product(activation, group, c, step, j), {kh, kw, k, j}));
  const Expr own = total(at.n, at.h * result[2] + at.w, at.c / filters, at.c % filters);
  return panels.variant(conv, compute("y", at.in(shape.output_layout), panels.corrected(own, at.c)));
}

// No dot-product instruction suits one product a channel. A float multiply-add is the quickest there is, and
// is exact while the sums are small.
PackedVariant integer_conv2d_depthwise(const Operator& conv) {
  const Conv2d shape = integer_conv2d_of(conv);
  if (shape.weights[0] != shape.groups || shape.weights[1] != 1) {
    fail("integer_conv2d_depthwise needs one filter a channel, not weights {} in {} groups",
         to_string(shape.weights), shape.groups);
  }
  constexpr int64_t largest_product = int64_t{255} * 255;
  constexpr int64_t float_sum_limit = 1 << 22;  // The range of the conversion to i32 below.
  const bool is_small = shape.weights[2] * shape.weights[3] * largest_product < float_sum_limit;
  const DType type = is_small ? f32 : i32;
  const ImageAxes at(shape.result_nhwc());
  const Axis kh("kh", shape.weights[2]);
  const Axis kw("kw", shape.weights[3]);
  const Tensor& w = conv.inputs()[1];
  const Tensor packed =
      compute("packed", {kh, kw, at.c}, cast(type, weight_value(w(at.c, 0, kh, kw), integer_weights(conv))));

  const ImageAxes from(padded_image(shape));
  const Tensor staged =
      compute("staged", from.in(Layout::nhwc), staged_pixel(conv, type, {from.n, from.h, from.w, from.c}));
  const Tensor taps = input("w", packed.type());
  const Expr activation =
      staged(at.n, under_tap(shape.window, 0, at.h, kh), under_tap(shape.window, 1, at.w, kw), at.c);
  Expr total = compute("sum", at.in(Layout::nhwc),
                       sum(activation * taps(kh, kw, at.c), {kh, kw}))(at.in(Layout::nhwc));
  if (is_small) {
    // Adding 1.5 * 2^23 leaves the integer in the low bits of the float. A cast would need a range test.
    const Expr whole = constant(f32, 0x1.8p23);
    total = reinterpret(i32, total + whole) - reinterpret(i32, whole);
  }
  const Tensor y = compute("y", at.in(shape.output_layout), total);
  return {Operator("integer_conv2d_depthwise", {conv.inputs()[0], taps, conv.inputs()[2]}, y),
          Operator("pack_integer_depthwise", w, packed)};
}

}  // namespace weft::ops
