// Finds attention in a product, a softmax and another product, however an exporter has spelled them.

#include <algorithm>
#include <numeric>
#include <utility>

#include "passes/passes.h"
#include "passes/transformer/views.h"
#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
#include "weft/graph/attention_call.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"
#include "weft/operators/movement.h"
#include "weft/runtime/contains.h"

namespace weft {
namespace {

// A score that is added to a number below this is lost in its rounding.
constexpr double absorbing_fill = -1e30;

/// An operand of a product, with the axis of the result that each of its own axes follows.
struct Factor {
  static constexpr int64_t reduced = -1, fixed = -2;
  Value value;
  std::vector<int64_t> axes;

  /// With an axis for each of `wanted`, of extent 1 where it has none. Undefined if it has others.
  [[nodiscard]] Value arranged(const std::vector<int64_t>& wanted, const std::string& name) const {
    std::vector<int64_t> order;
    std::vector<Dim> shape;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis] == fixed) order.push_back(static_cast<int64_t>(axis));
    }
    for (const int64_t role : wanted) {
      const auto own = std::ranges::find(axes, role);
      shape.push_back(own == axes.end() ? Dim(1) : value.extents()[own - axes.begin()]);
      if (own != axes.end()) order.push_back(own - axes.begin());
    }
    return order.size() == axes.size() ? reshaped(transposed(value, order, name), shape, name) : Value();
  }
};

// The two operands, if `node` sums their products along one axis.
std::optional<std::array<Factor, 2>> factors_of(const Node& node) {
  if (!node.op || node.fusion || node.inputs.size() != 2 || node.op->stages().size() != 1 ||
      node.known_at_load || std::ranges::any_of(node.sizes, is_from_data) ||
      !(node.is("matmul") || node.is("einsum") || node.is("dense"))) {
    return std::nullopt;
  }
  const Stage& stage = *node.op->stages()[0];
  if (stage.reduction_axes.size() != 1 || stage.results[0].dtype != f32 ||
      stage.values[0]->op != Op::multiply)
    return std::nullopt;
  std::array<Factor, 2> factors;
  for (size_t side = 0; side < 2; ++side) {
    const Expr& load = stage.values[0]->args[side];
    if (load->op != Op::load || load->tensor != node.op->inputs()[side]) return std::nullopt;
    factors[side].value = node.inputs[side];
    for (const Expr& index : load->args) {
      const auto axis =
          std::ranges::find_if(stage.axes, [&](const Axis& each) { return ir::same(each, index); });
      const int64_t other = index.as_integer() ? Factor::fixed : Factor::reduced;
      factors[side].axes.push_back(axis != stage.axes.end() ? axis - stage.axes.begin() : other);
    }
  }
  return factors;
}

/// Works back from the weights of the second product to the queries and keys.
class Finder {
 public:
  explicit Finder(std::string name) : name_(std::move(name)) {}

  std::optional<Value> find(const Value& result, const Factor& weights, const Factor& values) {
    const size_t rank = weights.value.rank();
    if (rank < 2 || rank > 4 || result.rank() != rank || weights.axes.back() != Factor::reduced ||
        !take_softmax(weights.value))
      return std::nullopt;
    // The axes of the result, in the order of attention's.
    std::vector<int64_t> order(weights.axes.begin(), weights.axes.end() - 1);
    for (int64_t axis = 0; std::cmp_less(axis, rank); ++axis) {
      if (contains(order, axis)) continue;
      // An axis of extent 1 is indexed by a constant.
      const auto single = std::ranges::find(order, Factor::fixed);
      if (single != order.end() && result.extents()[axis].as_integer() == 1 && !contains(values.axes, axis)) {
        *single = axis;
      } else {
        order.push_back(axis);
      }
    }
    if (order.size() != rank || std::ranges::min(order) < 0) return std::nullopt;
    std::vector<int64_t> roles = order;
    roles[rank - 2] = Factor::reduced;
    call_.v = as_heads(values.arranged(roles, name_));
    if (!call_.v.defined() || !fits()) return std::nullopt;
    std::vector<Dim> shape;
    shape.reserve(rank);
    for (const int64_t axis : order) shape.push_back(result.extents()[axis]);
    return transposed(reshaped(call_.result(name_), shape, name_), inverse(order), name_);
  }

 private:
  bool take_softmax(Value weights) {
    call_.parameters.undefined = ops::UndefinedRows::nan;
    weights = unrounded(weights);
    const Node& guard = *weights.node();
    if (guard.is("where") && guard.inputs[0].node()->is("is_nan") &&
        guard.inputs[0].node()->inputs[0] == guard.inputs[2] && constant_number(guard.inputs[1]) == 0 &&
        guard.inputs[2].rank() == weights.rank()) {
      call_.parameters.undefined = ops::UndefinedRows::zero;
      weights = unrounded(guard.inputs[2]);
    }
    const Node& softmax = *weights.node();
    if (!softmax.is("softmax")) return false;
    const std::vector<int64_t> axes = softmax.op->attributes().integers("axes");
    scores_ = weights.extents();
    return axes.size() == 1 && resolve_axis(axes[0], scores_.size()) + 1 == scores_.size() &&
           take_masks(softmax.inputs[0], 0);
  }

  [[nodiscard]] bool is_whole(const Value& value) const {
    const auto is_alike = [](const Dim& a, const Dim& b) {
      return (a.as_integer() == 1) == (b.as_integer() == 1);
    };
    return std::ranges::equal(value.extents(), scores_, is_alike);
  }

  void add_mask(const Value& mask) {
    std::vector<Dim> shape = mask.extents();
    shape.insert(shape.begin(), scores_.size() - shape.size(), Dim(1));
    const Value whole = in_rank_four(reshaped(mask, shape, name_));
    call_.mask = call_.mask.defined() ? mapped("add", {call_.mask, whole}, name_) : whole;
  }

  // `later` masks are applied after `given`.
  bool take_masks(const Value& given, int later) {
    constexpr int most_masks = 3;
    const Value scores = unrounded(given);
    const Node& node = *scores.node();
    if (!is_whole(scores) || later > most_masks || std::ranges::any_of(node.sizes, is_from_data))
      return false;
    if (node.is("add")) {
      for (const size_t side : {0, 1}) {
        if (!take_masks(node.inputs[side], later + 1)) continue;
        add_mask(node.inputs[1 - side]);
        return true;
      }
      return false;
    }
    if (!node.is("where")) return take_scales(scores);
    const size_t side = constant_number(node.inputs[1]) ? 2 : 1;
    const Value& fill = node.inputs[3 - side];
    const double number = constant_number(fill).value_or(0);
    const bool replaces = number > absorbing_fill;
    if (!(number < 0) || (replaces && later > 0)) return false;
    if (!(replaces ? is_whole(node.inputs[side]) && take_scales(unrounded(node.inputs[side]))
                   : take_masks(node.inputs[side], later + 1)))
      return false;
    std::vector<Value> choice = node.inputs;
    choice[side] = Value::constant(Buffer(f32, {}));
    add_mask(mapped("where", choice, name_));
    call_.parameters.mask_replaces = replaces;
    return true;
  }

  bool take_scales(Value scores) {
    double scale = 1, cap = 0;
    while (true) {
      if (const std::optional<Scaled> scaled = as_scaled(scores)) {
        scale *= scaled->factor;
        scores = unrounded(scaled->value);
      } else if (scores.node()->is("tanh") && cap == 0 && scale > 0) {
        cap = scale;
        scores = unrounded(scores.node()->inputs[0]);
      } else {
        break;
      }
    }
    const std::optional<std::array<Factor, 2>> factors = factors_of(*scores.node());
    if (!factors) return false;
    const auto last = std::ssize(scores_) - 1;
    const size_t keys = contains((*factors)[0].axes, last) ? 0 : 1;
    std::vector<int64_t> roles(scores_.size(), Factor::reduced);
    std::iota(roles.begin(), roles.end() - 1, 0);
    call_.q = as_heads((*factors)[1 - keys].arranged(roles, name_));
    roles[last - 1] = last;
    call_.k = as_heads((*factors)[keys].arranged(roles, name_));
    call_.parameters.scale = scale;
    call_.parameters.cap = cap;
    return call_.q.defined() && call_.k.defined();
  }

  [[nodiscard]] Value in_rank_four(const Value& x) const {
    std::vector<Dim> shape = x.extents();
    shape.insert(shape.end() - 2, 4 - shape.size(), Dim(1));
    return reshaped(x, shape, name_);
  }

  [[nodiscard]] Value as_heads(const Value& x) const {
    if (!x.defined()) return x;
    std::vector<Dim> shape = x.type().shape;
    for (size_t axis = 0; axis + 2 < shape.size(); ++axis) {
      if (shape[axis].as_integer() == 1) shape[axis] = named(scores_[axis]);
    }
    return in_rank_four(same_extents(shape, x.type().shape)
                            ? x
                            : call_with_sizes(ops::broadcast(x.type(), shape), {x}, name_)[0]);
  }

  [[nodiscard]] bool fits() const {
    const auto is_constant = [](const Dim& extent) { return extent.as_integer() > 0; };
    const auto is_like = [](const Dim& a, const Dim& b) { return a.as_integer() == b.as_integer(); };
    const std::vector<Dim>&q = call_.q.extents(), &k = call_.k.extents(), &v = call_.v.extents();
    return std::ranges::all_of(std::array{q[1], q[3], v[3]}, is_constant) && is_like(q[0], k[0]) &&
           is_like(q[0], v[0]) && is_like(q[1], k[1]) && is_like(q[1], v[1]) && is_like(q[3], k[3]) &&
           is_like(k[2], v[2]) && is_like(q[2], scores_[scores_.size() - 2]) && is_like(k[2], scores_.back());
  }

  std::string name_;
  std::vector<Dim> scores_;
  AttentionCall call_;
};

}  // namespace

Graph find_attention(const Graph& graph, const PassContext& /*context*/) {
  return rewrite(graph, [](const NodePtr& node, const IsShared& is_shared) -> std::optional<Values> {
    const std::optional<std::array<Factor, 2>> factors = factors_of(*node);
    for (size_t side = 0; factors && side < 2; ++side) {
      if (is_shared(node->inputs[side]) || node->inputs[1 - side].node()->known_at_load) continue;
      if (const std::optional<Value> found =
              Finder(node->name).find(Value(node), (*factors)[side], (*factors)[1 - side]))
        return *found;
    }
    return std::nullopt;
  });
}

}  // namespace weft
