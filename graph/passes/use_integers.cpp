// Moves each dequantize past the operators that can work on quantized values. Where it meets a quantize, the
// two become one step from integers to integers.

#include <algorithm>
#include <cmath>

#include "ir/composing.h"
#include "passes/passes.h"
#include "weft/dsl/ir.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/quantized_building.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/sliding.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/pooling.h"
#include "weft/operators/quantized.h"
#include "weft/operators/reduce.h"

namespace weft {
namespace {

// Sums of this many bytes stay far from overflow.
constexpr int64_t most_terms = int64_t{1} << 22;
// And of this many products of bytes, less their zero points, just short of it.
constexpr int64_t most_products = INT32_MAX / (UINT8_MAX * UINT8_MAX);
// A sum of two tensors is computed in fixed point, with this many bits below the coarser addend's scale.
constexpr int fraction_bits = 21;
// An addend's scale over the sum's. Up to here, the fixed point is within 0.05 of a quantization step.
constexpr double greatest_scale_ratio = 256;

/// Floats, as `(values - zero) * scale`.
struct Quantized : QuantizedValues {
  Value scale;

  [[nodiscard]] bool is_uniform() const { return has_one_element(scale) && has_one_element(zero); }
  [[nodiscard]] bool is_uniform_bytes() const { return is_uniform() && is_byte(values.dtype()); }

  /// Whether the scale and the zero point vary along no other axis.
  [[nodiscard]] bool varies_only_along(size_t axis) const {
    return std::ranges::all_of(std::array{scale, zero}, [&](const Value& parameter) {
      const std::vector<Dim>& shape = parameter.extents();
      const size_t from_end = values.rank() - axis;
      return ir::same(volume(shape), from_end <= shape.size() ? shape[shape.size() - from_end] : Dim(1));
    });
  }
};

std::optional<Quantized> quantized(const Value& value) {
  const Node& node = *value.node();
  if (!node.is("dequantize") || value.dtype() != f32 ||
      !same_extents(node.inputs[0].extents(), value.extents())) {
    return std::nullopt;
  }
  return Quantized{{node.inputs[0], node.inputs[2]}, node.inputs[1]};
}

Value dequantized(const Quantized& x, const std::string& name) {
  return call(ops::dequantize(x.values.type(), x.scale.type(), x.zero.type()), {x.values, x.scale, x.zero},
              name);
}

template <class T>
Value number(T value) {
  return Value::constant(Buffer::of<T>({}, {value}));
}

std::optional<double> known_number(const Value& value) {
  const std::optional<Expr> scalar = scalar_value(value);
  return scalar ? std::optional(cast(f64, *scalar)->real) : std::nullopt;
}

// With a positive scale, larger quantized values stand for larger floats.
bool is_positive(const Value& scale) { return known_number(scale).value_or(0) > 0; }

Quantized with_scalars(const Quantized& x, const std::string& name) {
  return {{x.values, reshaped(x.zero, {}, name)}, reshaped(x.scale, {}, name)};
}

std::optional<Value> product(const Node& node, const Quantized& x) {
  const std::optional<Quantized> w = quantized(node.inputs[1]);
  const bool is_dense = node.is("dense");
  const bool transposed_w = node.op->attributes().integer("transposed_w", 0) != 0;
  const size_t filters = is_dense && !transposed_w ? 1 : 0;
  if (!node.inputs[1].type().is_fixed()) return std::nullopt;
  const Shape& weights = node.inputs[1].bound().shape;
  if (!x.is_uniform_bytes() || !w || !is_byte(w->values.dtype()) || !w->varies_only_along(filters) ||
      element_count(weights) > most_products * weights[filters]) {
    return std::nullopt;
  }
  const Value sums = is_dense ? integer_product(x, *w, transposed_w, node.name)
                              : integer_convolution(ops::Conv2d::of(*node.op), x, *w, node.name);
  const bool channels_last = is_dense || ops::Conv2d::of(*node.op).output_layout == ops::Layout::nhwc;
  const Value w_scale = along_axis(w->scale, channels_last ? sums.rank() - 1 : 1, sums.rank(), node.name);
  const Value scale = mapped("multiply", {reshaped(x.scale, {}, node.name), w_scale}, node.name);
  return dequantized({{sums, number(0)}, scale}, node.name);
}

std::optional<Value> reshape(const Node& node, const Quantized& x) {
  const std::vector<Dim>& shape = node.results[0].extents;
  if (std::ranges::any_of(shape, is_from_data)) return std::nullopt;
  const auto moved = [&](const Value& parameter) {
    return has_one_element(parameter) ? reshaped(parameter, {}, node.name)
                                      : along_axis(parameter, 0, shape.size(), node.name);
  };
  const bool keeps_rows = !shape.empty() && x.values.rank() > 0 && ir::same(shape[0], x.values.extents()[0]);
  if (!x.is_uniform() && !(keeps_rows && x.varies_only_along(0))) return std::nullopt;
  return dequantized({{reshaped(x.values, shape, node.name), moved(x.zero)}, moved(x.scale)}, node.name);
}

Value transpose(const Node& node, const Quantized& x) {
  const auto moved = [&](const Value& each) {
    std::vector<Dim> shape = each.extents();
    shape.insert(shape.begin(), x.values.rank() - shape.size(), Dim(1));
    return transposed(reshaped(each, shape, node.name), order_of(node), node.name);
  };
  if (!x.is_uniform()) return dequantized({{moved(x.values), moved(x.zero)}, moved(x.scale)}, node.name);
  return dequantized(with_scalars({{moved(x.values), x.zero}, x.scale}, node.name), node.name);
}

ops::Pool pool_of(const Node& node, const Value& image) {
  ops::Pool pool = ops::Pool::of(*node.op);
  pool.image = image.type();
  return pool;
}

std::optional<Value> max_pool(const Node& node, Quantized x) {
  if (!is_positive(x.scale)) return std::nullopt;
  x.values = call(ops::max_pool(pool_of(node, x.values)), {x.values}, node.name);
  return dequantized(x, node.name);
}

std::optional<Value> mean(const Node& node, const Quantized& x) {
  const Value terms = centered(x, node.name);
  int64_t count = 1;
  Value sums;
  if (node.is("reduce_mean")) {
    sums = call(ops::reduce_sum(terms.type(), node.op->attributes().integers("axes")), {terms}, node.name);
    // A count that is not constant could overflow the sums.
    for (const size_t axis : resolve_axes(node.op->attributes().integers("axes"), terms.rank()))
      count = std::min(count * terms.extents()[axis].as_integer().value_or(most_terms + 1), most_terms + 1);
  } else {
    // One scale needs all windows to have one size.
    const ops::Pool pool = pool_of(node, terms);
    const bool counts_padding = node.op->attributes().integer("count_padding", 0) != 0;
    for (const ops::Slide& slide : ops::slides_of(pool.window, pool.kernel)) {
      if (pool.round_up || (!counts_padding && slide.pad_before + slide.pad_after > 0)) return std::nullopt;
      count = std::min(count * slide.size, most_terms + 1);
    }
    sums = call(ops::sum_pool(pool), {terms}, node.name);
  }
  if (count == 0 || count > most_terms) return std::nullopt;
  // Widening and summing become one node. Otherwise the kernel before would take the widening as its
  // epilogue, and store i32.
  const Composite widening_sum = compose({terms.node(), sums.node()});
  sums = call(widening_sum.op, widening_sum.inputs, node.name);
  const Value scale = mapped("divide", {x.scale, number(static_cast<float>(count))}, node.name);
  return dequantized({{sums, number(0)}, scale}, node.name);
}

// The sum of two tensors of bytes, in fixed point, to be quantized with `scale`.
std::optional<Quantized> integer_sum(const Node& add, const Value& scale) {
  const std::optional<Quantized> a = quantized(add.inputs[0]);
  const std::optional<Quantized> b = quantized(add.inputs[1]);
  const auto suits = [](const std::optional<Quantized>& x) {
    return x && x->is_uniform_bytes() && is_positive(x->scale) && known_number(x->zero);
  };
  if (!a || !b || !suits(a) || !suits(b)) return std::nullopt;
  const auto known = [](const Value& value) { return known_number(value).value_or(0); };
  const double coarser = std::max(known(a->scale), known(b->scale));
  const double unit = coarser / (1 << fraction_bits);
  if (!std::isnormal(static_cast<float>(unit)) || coarser > greatest_scale_ratio * known(scale))
    return std::nullopt;
  const auto a_weight = static_cast<int32_t>(std::lround(known(a->scale) / unit));
  const auto b_weight = static_cast<int32_t>(std::lround(known(b->scale) / unit));
  const Value sums = call(ops::weighted_sum(a->values.type(), a_weight, b->values.type(), b_weight),
                          {a->values, b->values}, add.name);
  const auto zero = static_cast<int32_t>(known(a->zero) * a_weight + known(b->zero) * b_weight);
  return Quantized{{sums, number(zero)}, number(static_cast<float>(unit))};
}

/// Gives the result of one quantize node without going through floats.
class Requantizer {
 public:
  explicit Requantizer(const Node& quantize)
      : name_(quantize.name), scale_(quantize.inputs[1]), zero_(quantize.inputs[2]) {}

  [[nodiscard]] std::optional<Value> quantized_values_of(const Value& value) const {
    const Node& node = *value.node();
    if (const std::optional<Quantized> x = quantized(value))
      return is_same(*x) ? x->values : rescaled(*x, {});
    if (node.is("relu")) return bounded("maximum", node.inputs[0], number(0.0F));
    if (!node.is("add") && !node.is("maximum") && !node.is("minimum")) return std::nullopt;
    const size_t known = node.inputs[0].node()->known_at_load ? 0 : 1;
    const Value& other = node.inputs[1 - known];
    if (!node.inputs[known].node()->known_at_load) {
      const std::optional<Quantized> sum = node.is("add") ? integer_sum(node, scale_) : std::nullopt;
      return sum ? std::optional(rescaled(*sum, {})) : std::nullopt;
    }
    if (!node.is("add")) return bounded(node.op->kind(), other, node.inputs[known]);
    const std::optional<Quantized> x = quantized(other);
    return x && is_invertible(x->scale) ? std::optional(rescaled(*x, node.inputs[known])) : std::nullopt;
  }

 private:
  // A bias is divided by the scale, which a channel that is all zeros may have as 0.
  static bool is_invertible(const Value& scale) {
    const std::optional<Buffer> values = known_buffer(scale);
    constexpr float least = 1e-25F;
    return values && std::ranges::all_of(values->values<float>(), [](float each) { return each > least; });
  }

  [[nodiscard]] bool is_same(const Quantized& x) const {
    return x.values.dtype() == zero_.dtype() && size_in_bytes(zero_.dtype()) == 1 &&
           known_number(x.scale) == known_number(scale_) && known_number(zero_) &&
           known_number(x.zero) == known_number(zero_);
  }

  // Quantizing keeps order, so a bound can be applied to the quantized values.
  [[nodiscard]] std::optional<Value> bounded(const std::string& function, const Value& x,
                                             const Value& bound) const {
    const std::optional<Value> values = quantized_values_of(x);
    if (!values) return std::nullopt;
    const Value limit =
        call(ops::quantize(bound.type(), scale_.type(), zero_.type()), {bound, scale_, zero_}, name_);
    return mapped(function, {*values, limit}, name_);
  }

  [[nodiscard]] Value rescaled(const Quantized& x, const Value& bias) const {
    Value offset = mapped("negate", {call(ops::cast(x.zero.type(), f32), {x.zero}, name_)}, name_);
    if (bias.defined()) offset = mapped("add", {mapped("divide", {bias, x.scale}, name_), offset}, name_);
    return requantized(x.values, offset, mapped("divide", {x.scale, scale_}, name_), zero_, name_);
  }

  std::string name_;
  Value scale_, zero_;
};

std::optional<Value> in_integers(const Node& node) {
  if (!node.op || node.inputs.empty()) return std::nullopt;
  if (node.is("quantize")) {
    const bool suits = !node.known_at_load && node.inputs[1].dtype() == f32 &&
                       node.inputs[0].dtype() == f32 && node.inputs[1].rank() == 0 &&
                       node.inputs[2].rank() == 0 && is_positive(node.inputs[1]);
    return suits ? Requantizer(node).quantized_values_of(node.inputs[0]) : std::nullopt;
  }
  const std::optional<Quantized> x = quantized(node.inputs[0]);
  if (!x) return std::nullopt;
  if (node.is("conv2d") || node.is("dense")) return product(node, *x);
  if (node.is("reshape")) return reshape(node, *x);
  if (node.is("transpose")) return transpose(node, *x);
  if (!x->is_uniform_bytes()) return std::nullopt;
  if (node.is("max_pool")) return max_pool(node, with_scalars(*x, node.name));
  if (node.is("reduce_mean") || node.is("average_pool")) return mean(node, with_scalars(*x, node.name));
  return std::nullopt;
}

}  // namespace

Graph use_integers(const Graph& graph, const PassContext& /*context*/) {
  return rewrite(graph, [](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    const std::optional<Value> result = in_integers(*node);
    return result ? std::optional<Values>(*result) : std::nullopt;
  });
}

}  // namespace weft
