// Converts the norms, activations and products that ONNX Runtime's optimizer fuses. Weft's own passes fuse
// their parts again.

#include <algorithm>

#include "converters/converters.h"
#include "weft/operators/normalization.h"
#include "weft/operators/reduce.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

Value normalized(Call c, Operator (*norm)(const SymbolicType&, const std::vector<int64_t>&, double),
                 const Value& x, size_t gamma) {
  return map(c, "multiply",
             {c.apply(norm(x.type(), {-1}, c.attributes().real("epsilon", 1e-12)), {x}), c.input(gamma)});
}

OnnxConverter skip_norm(bool is_centered) {
  return [is_centered](Call c) -> Values {
    if (c.wants_output(1) || c.wants_output(2))
      fail("its mean and inv_std_var are for training, and not supported");
    const Value sum = plus_input(c, map(c, "add", {c.input(0), c.input(1)}), is_centered ? 4 : 3);
    return {is_centered ? plus_input(c, normalized(c, ops::standardize, sum, 2), 3)
                        : normalized(c, ops::rms_norm, sum, 2),
            {},
            {},
            sum};
  };
}

Values embed_layer_norm(Call c) {
  constexpr size_t segment_ids = 1, words = 2, positions = 3, segments = 4, gamma = 5, beta = 6, mask = 7,
                   position_ids = 8;
  static_cast<void>(c.attributes().has("mask_index_type"));
  if (c.input(0).rank() != 2)
    fail("its input_ids need a batch and positions, unlike {}", type_text(c.input(0)));
  const std::vector<Dim> shape = c.input(0).extents();
  const Value places = c.has_input(position_ids) ? c.input(position_ids)
                                                 : counting_from(c, filled_with(c, 0, 1, i64), shape[1]);
  Value sum = map(c, "add", {gather(c, c.input(words), c.input(0)), gather(c, c.input(positions), places)});
  if (c.has_input(segment_ids))
    sum = map(c, "add", {sum, gather(c, c.input(segments), c.input(segment_ids))});
  Value lengths = filled_with(c, 0, shape[0], i32);
  if (c.has_input(mask)) {
    const Value is_real = convert(c, map(c, "equal", {c.input(mask), number(c.input(mask).dtype(), 1)}), i32);
    lengths = reshape(c, c.apply(ops::reduce_sum(is_real.type(), {-1}), {is_real}), {shape[0]});
  }
  return {plus_input(c, normalized(c, ops::standardize, sum, gamma), beta), lengths, sum};
}

Values fused_matmul(Call c) {
  const auto operand = [&](size_t input, const char* batch_flag, const char* matrix_flag) {
    Value x = c.input(input);
    // The rows come first, before the batch.
    if (flag(c, batch_flag) && x.rank() > 2) {
      std::vector<int64_t> order = counting(0, x.rank());
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      x = transpose(c, x, order);
    }
    return flag(c, matrix_flag) && x.rank() > 1 ? swap_last_axes(c, x) : x;
  };
  const Value a = operand(0, "transBatchA", "transA");
  return scaled(c, matrix_product(c, a, operand(1, "transBatchB", "transB")),
                c.attributes().real("alpha", 1));
}

OnnxConverter activation(const char* function) {
  return [function](Call c) { return map(c, function, {plus_input(c, c.input(0), 1)}); };
}

Values quick_gelu(Call c) {
  return map(c, "multiply",
             {c.input(0), map(c, "sigmoid", {scaled(c, c.input(0), c.attributes().real("alpha", 1.702))})});
}

}  // namespace

Family microsoft_fused_family() {
  return {{"SkipLayerNormalization", skip_norm(true)},
          {"SkipSimplifiedLayerNormalization", skip_norm(false)},
          {"EmbedLayerNormalization", embed_layer_norm},
          {"FusedMatMul", fused_matmul},
          {"Gelu", activation("gelu")},
          {"BiasGelu", activation("gelu")},
          {"FastGelu", activation("gelu_tanh")},
          {"QuickGelu", quick_gelu}};
}

}  // namespace weft::onnx_import
