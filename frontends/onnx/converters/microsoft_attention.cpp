// Converts ONNX Runtime's own operators for attention and rotary embedding, as its CPU kernels compute them.

#include <algorithm>
#include <utility>
#include "converters/heads.h"
#include "weft/dsl/compute.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/scatter.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

void refuse_inputs_from(Call c, size_t first, const char* what) {
  for (size_t i = first; i < c.node().inputs.size(); ++i) {
    if (c.has_input(i)) fail("{} are not supported", what);
  }
}

// A scale of 0 stands for the default.
std::optional<double> scale_of(Call c) {
  const double scale = c.attributes().real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

int64_t extent_along(const Value& x, size_t axis) {
  if (axis >= x.rank()) fail("{} has too few axes", type_text(x));
  return constant_extent(x.extents()[axis]);
}

// Padding is not hidden, but gets a large negative bias. It is given by zeros, or by each batch's end and
// perhaps its start.
Value padding_bias(Call c, const Value& given, const AttentionCall& call) {
  const Expr filter = constant(call.q.dtype(), c.attributes().real("mask_filter_value", -10000));
  if (!is_integer(given.dtype()) || given.rank() < 1 || given.rank() > 3)
    fail("{} is not supported as a mask of padding", type_text(given));
  const Tensor mask = ops::declare("mask", given.type());
  if (given.rank() > 1) {
    const std::vector<Axis> at = axes_for(mask.shape());
    const Value bias =
        c.apply(Operator("padding", mask, compute("y", at, select(mask(at) > 0, 0, filter))), {given});
    return unsqueeze(c, bias, counting(1, 5 - given.rank()));
  }
  const Dim batch = call.q.extents()[0];
  const bool has_starts = !c.holds(given.extents()[0] == batch);
  if (has_starts && !c.holds(given.extents()[0] == 2 * batch))
    fail("a mask of one axis has an end, or also a start, for each batch, unlike {}", type_text(given));
  const Axis b("b", has_starts ? as_extent(batch) : mask.dim(0)), j("j", as_extent(call.k.extents()[2]));
  const Expr is_real =
      j < cast(i32, mask(b)) && (has_starts ? cast(i32, mask(b + b.extent())) <= j : Expr(true));
  const Tensor bias = compute("y", {b, j}, select(is_real, 0, filter));
  return unsqueeze(
      c, c.apply(ops::define_with_sizes("padding", mask, bias, {b.extent(), j.extent()}), {given}), {1, 2});
}

// What Attention and MultiHeadAttention share. `earlier` of the keys are from the past.
Value masked_attention(Call c, AttentionCall& call, size_t padding, size_t bias, const Dim& earlier) {
  call.parameters.scale = scale_of(c);
  static_cast<void>(c.attributes().has("mask_filter_value"));
  if (c.has_input(padding)) call.mask = padding_bias(c, c.input(padding), call);
  if (c.has_input(bias)) {
    const Value added = as_mask(c, c.input(bias), call.q);
    call.mask = call.mask.defined() ? map(c, "add", {call.mask, added}) : added;
  }
  if (flag(c, "unidirectional")) {
    // A single query sees every key.
    const std::vector<Dim> shape = call.q.extents();
    call.parameters.after = 0;
    call.offsets = filled_with(c, select(shape[2] == 1, call.k.extents()[2], earlier), shape[0], i32);
  }
  return joined_heads(c, call.result(c.name()));
}

Values attention(Call c) {
  constexpr size_t mask_index = 3, past = 4, attention_bias = 5;
  static_cast<void>(c.attributes().has("rotary_embedding_dim"));
  if (flag(c, "do_rotary") || flag(c, "past_present_share_buffer"))
    fail("do_rotary and past_present_share_buffer are not supported");
  refuse_inputs_from(c, attention_bias + 1, "past lengths");
  const int64_t heads = head_count(c, "num_heads");
  const Value all = plus_input(c, matrix_product(c, c.input(0), c.input(1)), 2);
  const int64_t width = extent_along(all, 2);
  const std::vector<int64_t> widths =
      c.attributes().integers("qkv_hidden_sizes", std::vector<int64_t>(3, width / 3));
  if (widths.size() != 3 || std::ranges::min(widths) < 1 || std::ranges::max(widths) > width ||
      widths[0] + widths[1] + widths[2] != width)
    fail("{} columns are not those of queries, keys and values of the widths {}", width, to_string(widths));
  const auto part = [&](int64_t which) {
    if (widths[0] == widths[1] && widths[1] == widths[2])
      return swap_heads(c, sliced(split_heads(c, all, 3 * heads), 2, which * heads, heads, c.name()));
    const int64_t first = (which > 0 ? widths[0] : 0) + (which > 1 ? widths[1] : 0);
    return swap_heads(c, split_heads(c, sliced(all, 2, first, widths[which], c.name()), heads));
  };
  const auto with_past = [&](int64_t which) {
    if (!c.has_input(past)) return part(which);
    if (c.input(past).rank() != 5) fail("its past needs five axes, unlike {}", type_text(c.input(past)));
    return concat(c, {squeeze(c, sliced(c.input(past), 0, which - 1, 1, c.name()), {0}), part(which)}, 2);
  };
  AttentionCall call{part(0), with_past(1), with_past(2)};
  const Value y = masked_attention(c, call, mask_index, attention_bias,
                                   c.has_input(past) ? c.input(past).extents()[3] : Dim(0));
  return c.wants_output(1) ? Values{y, concat(c, {unsqueeze(c, call.k, {0}), unsqueeze(c, call.v, {0})}, 0)}
                           : Values(y);
}

Values multi_head_attention(Call c) {
  constexpr size_t bias = 3, key_padding_mask = 4, attention_bias = 5, past_key = 6, past_value = 7, qk = 3;
  refuse_inputs_from(c, past_value + 1, "past lengths and cache indirection");
  const int64_t heads = head_count(c, "num_heads");
  int64_t first_bias = 0;
  const auto part = [&](size_t input) {
    Value x = c.input(input);
    const int64_t width = x.rank() == 4 ? heads * extent_along(x, 3) : extent_along(x, 2);
    const int64_t first = std::exchange(first_bias, first_bias + width);
    // Keys and values that are in heads already have their bias too.
    if (x.rank() == 4) return x;
    if (c.has_input(bias)) x = map(c, "add", {x, sliced(c.input(bias), 0, first, width, c.name())});
    return swap_heads(c, split_heads(c, x, heads));
  };
  const auto with_past = [&](const Value& x, size_t past) {
    return c.has_input(past) ? concat(c, {c.input(past), x}, 2) : x;
  };
  AttentionCall call{part(0), with_past(part(1), past_key), with_past(part(2), past_value)};
  const Value y = masked_attention(c, call, key_padding_mask, attention_bias,
                                   c.has_input(past_key) ? c.input(past_key).extents()[2] : Dim(0));
  if (c.wants_output(qk)) fail("its output 'qk' is not supported");
  return {y, call.k, call.v};
}

// Where each batch's new keys go. A first prompt may be padded on the right, and so starts at 0 whatever its
// length.
Value first_positions(Call c, const Value& last_keys, const Dim& queries, const Dim& total) {
  const Tensor last = ops::declare("last", last_keys.type());
  const Axis b("b", last.dim(0));
  const Dim count = as_extent(queries), all = as_extent(total);
  const Tensor first = compute("y", b, select(count == all, 0, cast(i64, last(b)) + 1 - count));
  return c.apply(ops::define_with_sizes("first_positions", last, first, {count, all}), {last_keys});
}

// Of a first prompt's positions only the very first counts.
Value given_positions(Call c, const Value& given, const Dim& queries, const Dim& total) {
  if (given.rank() != 2) fail("its position_ids need two axes, unlike {}", type_text(given));
  const Tensor ids = ops::declare("ids", given.type());
  const Dim count = as_extent(queries), all = as_extent(total);
  const Axis b("b", ids.dim(0)), i("i", count);
  const Tensor positions = compute("y", {b, i}, select(count == all, ids(0, 0) + i, ids(b, i)));
  return c.apply(ops::define_with_sizes("given_positions", ids, positions, {count, all}), {given});
}

// The past, with room for `total` positions and with `rows` in it. It keeps its type.
Value written_cache(Call c, size_t past, const Value& rows, const Value& starts, const Dim& total) {
  Value cache = c.has_input(past) ? c.stored(c.input(past)) : Value();
  if (cache.defined() && cache.rank() != 4) fail("its past needs four axes, unlike {}", type_text(cache));
  const DType type = cache.defined() ? cache.dtype() : rows.dtype();
  std::vector<Dim> room = rows.extents();
  room[2] = cache.defined() ? Dim(spelled_out(max(total - cache.extents()[2], 0))) : total;
  const Value zeros = broadcast(c, number(type, 0), room);
  cache = cache.defined() ? concat(c, {cache, zeros}, 2) : zeros;
  return c.apply(ops::write_rows(cache.type(), rows.type().shape[2], 2, 0, ops::CacheWrite::last),
                 {cache, starts, converted(rows, type, c.name())});
}

Values group_query_attention(Call c) {
  constexpr size_t past_key = 3, past_value = 4, seqlens_k = 5, total_sequence_length = 6, cos_cache = 7,
                   sin_cache = 8, position_ids = 9, attention_bias = 10, head_sink = 11;
  refuse_inputs_from(c, head_sink + 1, "quantized caches, norms of queries and keys, and packed sequences");
  const Attributes& given = c.attributes();
  if (given.integer("qk_output", 0) != 0 || given.text("k_quant_type", "NONE") != "NONE" ||
      given.text("v_quant_type", "NONE") != "NONE" || flag(c, "sliding_window_cache")) {
    fail("qk_output, quantized caches and sliding caches are not supported");
  }
  const int64_t heads = head_count(c, "num_heads"), shared = head_count(c, "kv_num_heads");
  const auto part = [&](size_t input, int64_t first, int64_t count) {
    return c.has_input(1) ? split_heads(c, c.input(input), count)
                          : sliced(split_heads(c, c.input(0), heads + 2 * shared), 2, first, count, c.name());
  };
  Value q = part(0, 0, heads), k = part(1, heads, shared);
  const std::vector<Dim> shape = q.extents();
  const std::vector<Expr> totals = c.sizes(total_sequence_length);
  if (totals.size() != 1) fail("total_sequence_length must be one number, but has {}", totals.size());
  const Dim total(totals[0], SourceLocation());
  const Value last_keys = reshape(c, convert(c, c.input(seqlens_k), i32), {shape[0]});
  const Value starts = first_positions(c, last_keys, shape[1], total);
  if (const bool interleaved = flag(c, "rotary_interleaved"); flag(c, "do_rotary")) {
    const Value positions = c.has_input(position_ids)
                                ? given_positions(c, c.input(position_ids), shape[1], total)
                                : counting_from(c, starts, shape[1]);
    const Value cos = gather(c, c.input(cos_cache), positions),
                sin = gather(c, c.input(sin_cache), positions);
    for (Value* x : {&q, &k}) *x = rotated(c, *x, 2, cos, sin, 2 * extent_along(cos, 2), interleaved);
  }
  AttentionCall call{
      swap_heads(c, q), written_cache(c, past_key, swap_heads(c, k), starts, total),
      written_cache(c, past_value, swap_heads(c, part(2, heads + shared, shared)), starts, total)};
  call.offsets = convert(c, starts, i32);
  call.lengths = map(c, "add", {last_keys, number(i32, 1)});
  if (c.has_input(attention_bias))
    call.mask = padded_mask(c, as_mask(c, c.input(attention_bias), q), call.k.extents()[2]);
  if (const bool is_smooth = given.integer("smooth_softmax", 0) == 1; c.has_input(head_sink)) {
    call.sinks = c.input(head_sink);
  } else if (is_smooth) {
    call.sinks = broadcast(c, number(q.dtype(), 0), {Dim(heads)});
  }
  // The window counts the query's own position.
  const int64_t window = given.integer("local_window_size", -1);
  if (window == 0) fail("'local_window_size' cannot be 0");
  call.parameters = {.scale = scale_of(c),
                     .cap = given.real("softcap", 0),
                     .before = window < 0 ? -1 : window - 1,
                     .after = flag(c, "causal", true) ? 0 : -1};
  return {joined_heads(c, call.result(c.name())), call.k, call.v};
}

Values rotary_embedding(Call c) {
  if (flag(c, "is_packed_batching")) fail("packed batches are not supported");
  static_cast<void>(c.attributes().has("scale"));
  const Value& given = c.input(0);
  const int64_t pairs = extent_along(c.input(2), 1);
  const int64_t turned = c.attributes().integer("rotary_embedding_dim", 0);
  const int64_t heads = c.attributes().integer("num_heads", 0);
  const bool is_in_heads = given.rank() == 4;
  const Value x =
      is_in_heads
          ? given
          : split_heads(c, given, turned > 0 || pairs == 0 ? heads : extent_along(given, 2) / (2 * pairs));
  // A single position is the first of a run.
  const Value& ids = c.input(1);
  const Value positions =
      ids.rank() < 2 ? counting_from(c, reshape(c, ids, {Dim(1)}), x.extents()[is_in_heads ? 2 : 1]) : ids;
  const Value y = rotated(c, x, is_in_heads ? 1 : 2, gather(c, c.input(2), positions),
                          gather(c, c.input(3), positions), turned, flag(c, "interleaved"));
  return reshape(c, y, given.type().shape);
}

}  // namespace

Family microsoft_attention_family() {
  return {{"Attention", attention},
          {"MultiHeadAttention", multi_head_attention},
          {"GroupQueryAttention", group_query_attention},
          {"RotaryEmbedding", rotary_embedding}};
}

}  // namespace weft::onnx_import
