// Converts the two recurrences of state-space language models: LinearAttention and CausalConvWithState.

#include <cmath>

#include "converters/converters.h"
#include "weft/graph/building.h"
#include "weft/operators/authoring/scripting.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

int64_t last_extent(const Value& x) {
  if (x.rank() != 3) fail("it takes tensors with three axes, unlike {}", type_text(x));
  return SymbolicType(f32, {x.type().shape[2]}).fixed().shape[0];
}

// `x` as (batch, time, heads, width), for the batch and time of the queries.
Value by_heads(Call c, const Value& x, int64_t heads) {
  if (heads < 1 || last_extent(x) < heads || last_extent(x) % heads != 0)
    fail("{} does not have {} heads", type_text(x), heads);
  return reshape(c, x, {c.input(0).extents()[0], c.input(0).extents()[1], heads, last_extent(x) / heads});
}

/// The inputs by heads. One that the rule does not use is undefined.
struct Heads {
  Tensor query, key, value, past, decay, rate;
};

// Takes the state of one head on by a token.
void update(Script& s, const Heads& in, const Array& state, const Expr& b, const Expr& t, const Expr& head) {
  const Dim &depth = in.past.dim(2), &width = in.past.dim(3);
  const Expr key_head = head / (in.value.dim(2) / in.key.dim(2));
  const Array recalled = s.scratch("recalled", f32, {width});
  for (const Expr& i : s.range("recall", depth)) {
    const Expr kept = s.let(
        "kept", in.decay.defined() ? exp(in.decay(b, t, head, min(i, in.decay.dim(3) - 1))) : Expr(1.0F));
    for (const Expr& j : s.range("j", width)) {
      state(b, head, i, j) *= kept;
      if (in.rate.defined()) recalled(j) += state(b, head, i, j) * in.key(b, t, key_head, i);
    }
  }
  const Expr rate = in.rate.defined() ? in.rate(b, t, min(head, in.rate.dim(2) - 1), 0) : Expr(1.0F);
  ops::Nest{{depth, width}, "learn"}.run(s, [&](const ops::Indices& at) {
    state(b, head, at[0], at[1]) +=
        in.key(b, t, key_head, at[0]) * (rate * (in.value(b, t, head, at[1]) - recalled(at[1])));
  });
}

std::vector<Tensor> attended(const Heads& in, double scale, bool keeps_states) {
  const Dim &batch = in.query.dim(0), &time = in.query.dim(1), &heads = in.value.dim(2),
            &depth = in.past.dim(2), &width = in.past.dim(3);
  const Dim outputs = max(heads, in.query.dim(2));
  return script("attend", [&](Script& s) {
    std::vector<Array> results = {s.output("y", f32, {batch, time, outputs, width}),
                                  s.output("state", in.past)};
    if (keeps_states) results.push_back(s.output("states", f32, {batch, time, heads, depth, width}));
    ops::Nest{{batch, heads, time}}.run(s, [&](const ops::Indices& place) {
      const Expr &b = place[0], &head = place[1], &t = place[2];
      update(s, in, results[1], b, t, head);
      ops::Nest{{outputs / heads, depth, width}, "read"}.run(s, [&](const ops::Indices& at) {
        const Expr output = head * (outputs / heads) + at[0], state = results[1](b, head, at[1], at[2]);
        results[0](b, t, output, at[2]) +=
            in.query(b, t, output / (outputs / in.query.dim(2)), at[1]) * scale * state;
        if (keeps_states) results[2](b, t, head, at[1], at[2]) = state;
      });
    });
    return results;
  });
}

Values linear_attention(Call c) {
  const int64_t query_heads = required_integer(c, "q_num_heads"),
                key_heads = required_integer(c, "kv_num_heads");
  const int64_t listed = c.attributes().integer("v_num_heads", 0), heads = listed == 0 ? key_heads : listed;
  Values inputs = {by_heads(c, c.input(0), query_heads), by_heads(c, c.input(1), key_heads),
                   by_heads(c, c.input(2), heads)};
  const int64_t depth = last_extent(c.input(0)) / query_heads, width = last_extent(c.input(2)) / heads;
  if (query_heads % key_heads != 0 || heads % key_heads != 0 || (listed != 0 && query_heads != key_heads) ||
      last_extent(c.input(1)) != depth * key_heads)
    fail("its {} query heads, {} key heads and {} value heads do not fit each other", query_heads, key_heads,
         heads);
  const std::vector<Dim> state = {c.input(0).extents()[0], heads, depth, width};
  inputs.push_back(c.has_input(3) ? reshape(c, c.input(3), state) : broadcast(c, number(f32, 0), state));

  TensorList tensors;
  const auto declared = [&](const char* name) {
    return tensors.emplace_back(input(name, f32, inputs.at(tensors.size()).type().shape));
  };
  Heads in = {declared("query"), declared("key"), declared("value"), declared("past"), {}, {}};
  const size_t rule = c.attributes().choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  if (rule < 2) {
    inputs.push_back(by_heads(c, c.input(4), heads));
    if (last_extent(c.input(4)) != heads && last_extent(c.input(4)) != heads * depth)
      fail("its decay {} is neither for each head nor for each element of a key", type_text(c.input(4)));
    in.decay = declared("decay");
  }
  if (rule % 2 == 0) {
    inputs.push_back(reshape(
        c, c.input(5), {state[0], c.input(0).extents()[1], last_extent(c.input(5)) == 1 ? 1 : heads, 1}));
    in.rate = declared("rate");
  }
  const double scale = c.attributes().real("scale", 0);
  Values results =
      c.apply(Operator("linear_attention", tensors,
                       attended(in, scale == 0 ? 1 / std::sqrt(depth) : scale, c.wants_output(2))),
              inputs);
  const std::vector<Dim> shape = results[0].extents();
  results[0] = reshape(c, results[0], {shape[0], shape[1], shape[2] * shape[3]});
  for (Value& each : std::span(results).subspan(1))
    each = c.cast(each, c.element_type(c.input(c.has_input(3) ? 3 : 0)));
  return results;
}

Values causal_conv(Call c) {
  const Value &x = c.input(0), &weights = c.input(1);
  const int64_t taps = last_extent(weights), dilation = c.attributes().integer("dilation", 1);
  if (x.rank() != 3 || taps < 1 || dilation < 1 || dilation > max_elements / taps)
    fail("it cannot convolve {} with {} at a dilation of {}", type_text(x), type_text(weights), dilation);
  const std::vector<Dim> state = {x.extents()[0], x.extents()[1], (taps - 1) * dilation};
  const Value whole = concat(
      c, {c.has_input(3) ? reshape(c, c.input(3), state) : broadcast(c, number(x.dtype(), 0), state), x}, 2);

  const Axes axes = axes_for(x.type().shape);
  const Axis tap("tap", taps);
  const Tensor signal =
      input("x", x.dtype(), {axes[0].extent(), axes[1].extent(), axes[2].extent() + state[2]});
  const Tensor w = input("w", x.dtype(), {axes[1].extent(), 1, taps});
  const Tensor sums =
      compute("y", axes, sum(signal(axes[0], axes[1], axes[2] + tap * dilation) * w(axes[1], 0, tap), tap));
  Value y = c.apply(Operator("causal_conv", {signal, w}, sums), {whole, weights});
  if (c.has_input(2)) y = map(c, "add", {y, along_axis(c.input(2), 1, 3, c.name())});
  if (c.attributes().choice("activation", {"none", "silu", "swish"}) != 0) y = map(c, "swish", {y});
  return {y, slice_axis(c, whole, 2, x.extents()[2], state[2])};
}

}  // namespace

Family linear_attention_family() {
  return {{"LinearAttention", linear_attention}, {"CausalConvWithState", causal_conv}};
}

}  // namespace weft::onnx_import
