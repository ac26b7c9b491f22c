// Makes attention read its heads where they are made, and write them as they are wanted, with no copy on
// either side.

#include <algorithm>

#include "passes/passes.h"
#include "passes/transformer/views.h"
#include "weft/dsl/facts.h"
#include "weft/graph/analysis.h"
#include "weft/graph/attention_call.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"

namespace weft {
namespace {

/// An earlier value from which an operand's elements come.
struct Origin {
  Value value;
  std::vector<Expr> indices;
  double factor = 1;
  /// The type to which the elements are rounded on the way. It must be the value's too, so that this changes
  /// nothing.
  std::optional<DType> rounding = {};
};

/// Queries, keys or values, with their extents in the graph's sizes.
class HeadsOperand {
 public:
  HeadsOperand(Value given, ops::Heads layout) : value(std::move(given)), heads(std::move(layout)) {
    heads.type = {value.dtype(), value.extents()};
  }

  /// Goes back as far as the heads still lie evenly. Gives the factor that it has passed on the way.
  double move_back(bool may_scale, const std::string& name) {
    const Axis b("b", heads.batch()), h("h", heads.heads()), s("s", heads.length()), d("d", heads.size());
    const Facts facts = Facts().with_axes({b, h, s, d});
    std::vector<Origin> origins = {{value, place(heads, b, h, s, d)}};
    while (std::optional<Origin> next = step_back(origins.back(), may_scale)) {
      for (Expr& index : next->indices) index = facts.simplify(index);
      origins.push_back(*next);
    }
    for (; origins.size() > 1; origins.pop_back()) {
      const Origin& origin = origins.back();
      if (origin.rounding.value_or(origin.value.dtype()) == origin.value.dtype() &&
          settle_on(origin, {b, h, s, d}, name))
        return origin.factor;
    }
    return 1;
  }

  Value value;
  ops::Heads heads;

 private:
  static std::vector<Expr> place(const ops::Heads& layout, const Expr& b, const Expr& h, const Expr& s,
                                 const Expr& d) {
    std::vector<Expr> indices(4, d);
    indices[layout.axes[0]] = b;
    indices[layout.axes[1]] = h + layout.first;
    indices[layout.axes[2]] = s;
    return indices;
  }

  static std::optional<Origin> step_back(const Origin& from, bool may_scale) {
    const Node& node = *from.value.node();
    const DType type = from.value.dtype();
    if (half_source(from.value).defined())
      return Origin{node.inputs[0], from.indices, from.factor, from.rounding};
    if (node.is("cast") && is_half(type) && node.inputs[0].dtype() == f32 &&
        from.rounding.value_or(type) == type)
      return Origin{node.inputs[0], from.indices, from.factor, type};
    if (const std::optional<Scaled> scaled =
            may_scale && !from.rounding ? as_scaled(from.value) : std::nullopt)
      return Origin{scaled->value, from.indices, from.factor * scaled->factor};
    const std::optional<std::vector<Expr>> indices = source_indices(node, from.indices);
    return indices ? std::optional(Origin{node.inputs[0], *indices, from.factor, from.rounding})
                   : std::nullopt;
  }

  // `at` has the batch, the head, the position and the element.
  bool settle_on(const Origin& origin, const std::vector<Axis>& at, const std::string& name) {
    const Dim all = Facts().simplify(volume(origin.value.extents()));
    const Dim one_head = Facts().simplify(volume({heads.batch(), heads.length(), heads.size()}));
    const std::optional<Dim> quotient =
        one_head.as_integer() == 0 ? std::nullopt : exact_quotient(all, one_head);
    const int64_t there = quotient ? quotient->as_integer().value_or(0) : 0;
    // Neighbouring heads may be copies of one.
    for (int64_t group = 1; group <= heads.heads() && there > 0; ++group) {
      if (heads.heads() % group != 0 || heads.heads() / group > there) continue;
      const Axis shared("shared", heads.heads() / group), member("member", group);
      const Facts facts = Facts().with_axes({at[0], shared, member, at[2], at[3]});
      const Expr position = facts.simplify(ir::substitute(
          flat_position(origin.value.extents(), origin.indices), {{at[1], shared * group + member}}));
      const Expr zero = ir::integer(0);
      const Expr start = Facts().simplify(ir::substitute(
          position, {{at[0], zero}, {shared, zero}, {member, zero}, {at[2], zero}, {at[3], zero}}));
      ops::Heads layout = {.count = heads.heads() / group};
      do {
        std::vector<Dim> shape(4, Dim(heads.size()));
        shape[layout.axes[0]] = heads.batch();
        shape[layout.axes[1]] = there;
        shape[layout.axes[2]] = heads.length();
        const Dim stride = Facts().simplify(volume({shape.begin() + layout.axes[1] + 1, shape.end()}));
        const std::optional<Dim> first =
            start.as_integer() == 0 ? Dim(0) : exact_quotient(Dim(start), stride);
        layout.first = first ? first->as_integer().value_or(-1) : -1;
        if (layout.first < 0 || layout.first + layout.heads() > there) continue;
        if (facts.simplify(position - flat_position(shape, place(layout, at[0], shared, at[2], at[3])))
                .as_integer() != 0)
          continue;
        value = reshaped(origin.value, shape, name);
        heads = layout;
        heads.type = {value.dtype(), value.extents()};
        return true;
      } while (std::ranges::next_permutation(layout.axes).found);
    }
    return false;
  }
};

Value with_inputs_in_place(const Node& node) {
  AttentionCall call = AttentionCall::of(node);
  ops::Attention& parameters = call.parameters;
  HeadsOperand q(call.q, parameters.q), k(call.k, parameters.k), v(call.v, parameters.v);
  const double q_factor = q.move_back(true, node.name);
  if (q.heads.heads() == parameters.q.heads()) {
    call.q = q.value;
    parameters.q = q.heads;
    parameters.scale = parameters.scale.value() * q_factor;
  }
  const double k_factor = k.move_back(true, node.name);
  v.move_back(false, node.name);
  if (k.heads.heads() == v.heads.heads()) {
    call.k = k.value, call.v = v.value;
    parameters.k = k.heads, parameters.v = v.heads;
    parameters.scale = parameters.scale.value() * k_factor;
  }
  return call.result(node.name);
}

}  // namespace

Graph read_heads_in_place(const Graph& graph, const PassContext& /*context*/) {
  return rewrite(graph, [](const NodePtr& node, const IsShared& is_shared) -> std::optional<Values> {
    if (std::ranges::any_of(node->sizes, is_from_data)) return std::nullopt;
    if (node->is("attention")) return with_inputs_in_place(*node);
    if (!node->is("transpose") || order_of(*node) != std::vector<int64_t>{0, 2, 1, 3}) return std::nullopt;
    const Node& maker = *node->inputs[0].node();
    if (!maker.is("attention") || is_shared(node->inputs[0])) return std::nullopt;
    AttentionCall call = AttentionCall::of(maker);
    call.parameters.positions_first = !call.parameters.positions_first;
    return call.result(maker.name);
  });
}

}  // namespace weft
