// Converts ONNX's Attention, RotaryEmbedding and TensorScatter.

#include <cmath>

#include "converters/heads.h"
#include "weft/dsl/compute.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/attention_inputs.h"
#include "weft/operators/movement.h"
#include "weft/operators/normalization.h"
#include "weft/operators/reduce.h"
#include "weft/operators/scatter.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

Values attention(Call c) {
  constexpr size_t attn_mask = 3, past_key = 4, past_value = 5, nonpad_kv_seqlen = 6, qk_matmul_output = 3;
  const Attributes& given = c.attributes();
  if (c.has_input(past_key) != c.has_input(past_value) ||
      (c.has_input(past_key) && c.has_input(nonpad_kv_seqlen)))
    fail("it takes past_key and past_value together, and neither with nonpad_kv_seqlen");
  const auto heads = [&](size_t input, const char* count) {
    const Value& x = c.input(input);
    return x.rank() == 4 ? x : swap_heads(c, split_heads(c, x, head_count(c, count)));
  };
  const auto with_past = [&](size_t input, size_t past) {
    const Value x = heads(input, "kv_num_heads");
    return c.has_input(past) ? concat(c, {c.input(past), x}, 2) : x;
  };
  AttentionCall call{heads(0, "q_num_heads"), with_past(1, past_key), with_past(2, past_value)};
  ops::Attention& parameters = call.parameters;
  if (given.has("scale")) parameters.scale = given.real("scale", 1);
  parameters.cap = given.real("softcap", 0);
  parameters.before = given.integer("left_window_size", -1);
  parameters.after = flag(c, "is_causal") ? 0 : given.integer("right_window_size", -1);
  if (c.has_input(attn_mask)) {
    call.mask = as_mask(c, c.input(attn_mask), call.q);
    if (c.opset() >= 24 && c.input(attn_mask).rank() > 0)
      call.mask = padded_mask(c, call.mask, call.k.extents()[2]);
  }
  const Dim batch = call.q.extents()[0];
  const bool has_window = parameters.before >= 0 || parameters.after >= 0;
  if (c.has_input(nonpad_kv_seqlen)) {
    const Value lengths =
        map(c, "minimum", {convert(c, c.input(nonpad_kv_seqlen), i64), number(i64, max_elements)});
    call.lengths = convert(c, map(c, "maximum", {lengths, number(i64, 0)}), i32);
    if (has_window)
      call.offsets = map(c, "subtract", {call.lengths, filled_with(c, call.q.extents()[2], batch, i32)});
  } else if (c.has_input(past_key) && has_window) {
    call.offsets = filled_with(c, c.input(past_key).extents()[2], batch, i32);
  }
  const Value y = call.result(c.name());
  Values results = {c.input(0).rank() == 4 ? y : joined_heads(c, y), call.k, call.v};
  if (c.wants_output(qk_matmul_output)) {
    const int64_t mode = given.integer("qk_matmul_output_mode", 0);
    if (mode < 0 || mode > static_cast<int64_t>(ScoreStage::weights))
      fail("'qk_matmul_output_mode' cannot be {}", mode);
    results.push_back(scores_of(c, call, static_cast<ScoreStage>(mode)));
  }
  return results;
}

Values rotary_embedding(Call c) {
  const Value& given = c.input(0);
  const Value x = given.rank() == 4 ? given : split_heads(c, given, head_count(c, "num_heads"));
  const auto table = [&](size_t input) {
    return c.has_input(3) ? gather(c, c.input(input), c.input(3)) : c.input(input);
  };
  const Value y = rotated(c, x, given.rank() == 4 ? 1 : 2, table(1), table(2),
                          c.attributes().integer("rotary_embedding_dim", 0), flag(c, "interleaved"));
  return reshape(c, y, given.type().shape);
}

Values tensor_scatter(Call c) {
  const Value cache = c.stored(c.input(0));
  const Value rows =
      converted(c.input(1), is_half(cache.dtype()) ? cache.dtype() : c.input(1).dtype(), c.name());
  if (rows.rank() != cache.rank()) fail("it cannot write {} into {}", type_text(rows), type_text(cache));
  const size_t axis = resolve_axis(c.attributes().integer("axis", -2), cache.rank());
  const auto mode = static_cast<ops::CacheWrite>(c.attributes().choice("mode", {"linear", "circular"}));
  const Value starts =
      c.has_input(2) ? convert(c, c.input(2), i64) : filled_with(c, 0, cache.extents()[0], i64);
  return c.apply(ops::write_rows(cache.type(), rows.type().shape[axis], static_cast<int64_t>(axis), 0, mode),
                 {cache, starts, rows});
}

}  // namespace

int64_t head_count(Call c, const char* name) {
  const int64_t count = required_integer(c, name);
  if (count < 1 || count > max_elements) fail("'{}' cannot be {}", name, count);
  return count;
}

Value split_heads(Call c, const Value& x, int64_t heads) {
  if (x.rank() != 3) fail("queries, keys and values need rank 3 or 4, unlike {}", type_text(x));
  const std::vector<Dim> shape = x.type().shape;
  const int64_t width = SymbolicType(f32, {shape[2]}).fixed().shape[0];
  if (heads < 1 || width % heads != 0) fail("{} cannot be cut into {} heads", type_text(x), heads);
  return reshape(c, x, {shape[0], shape[1], heads, width / heads});
}

Value swap_heads(Call c, const Value& x) { return transpose(c, x, {0, 2, 1, 3}); }

Value joined_heads(Call c, const Value& x) {
  const std::vector<Dim> shape = x.type().shape;
  return reshape(c, swap_heads(c, x), {shape[0], shape[2], shape[1] * shape[3]});
}

Value as_mask(Call c, const Value& mask, const Value& q) {
  if (mask.rank() > 4) fail("a mask has at most four axes, unlike {}", type_text(mask));
  return unsqueeze(c, mask.dtype() == boolean ? mask : convert(c, mask, q.dtype()),
                   counting(0, 4 - mask.rank()));
}

Value padded_mask(Call c, const Value& mask, const Dim& keys) {
  const Expr missing = spelled_out(max(keys - mask.extents().back(), 0));
  if (missing.as_integer() == 0) return mask;
  const std::vector<Expr> before(mask.rank(), Dim(0));
  std::vector<Expr> after = before;
  after.back() = missing;
  return c.apply(ops::pad_by(mask.type(), before, after),
                 {mask, number(mask.dtype(), is_float(mask.dtype()) ? -INFINITY : 0)});
}

Value rotated(Call c, const Value& x, int64_t head_axis, const Value& cos, const Value& sin, int64_t turned,
              bool interleaved) {
  if (cos.rank() != 3 || sin.rank() != 3)
    fail("it needs angles for each batch and position, unlike {} and {}", type_text(cos), type_text(sin));
  if (turned == 0) turned = SymbolicType(f32, {x.extents().back()}).fixed().shape[0];
  const auto for_heads = [&](const Value& table) {
    const bool is_wider = turned > 0 && table.extents()[2].as_integer() > turned / 2;
    return unsqueeze(c, is_wider ? slice_axis(c, table, 2, 0, turned / 2) : table, {head_axis});
  };
  const std::vector<Value> inputs = {x, for_heads(cos), for_heads(sin)};
  return c.apply(ops::rotary(x.type(), inputs[1].type(), inputs[2].type(), turned, interleaved), inputs);
}

Value scores_of(Call c, const AttentionCall& call, ScoreStage stage) {
  const ops::AttentionInputs in(call.typed_parameters());
  const Axis b("b", in.batch), h("h", in.heads), i("i", in.queries), j("j", in.keys), d("d", in.key_size);
  const Tensor dots = compute("dots", {b, h, i, j}, sum(in.query(b, h, i, d) * in.key(b, h, j, d), d));
  Expr score = dots(b, h, i, j) * in.parameters.scale.value();
  if (stage >= ScoreStage::capped) score = in.capped(score);
  if (stage >= ScoreStage::masked) {
    const Expr is_seen = in.first_key(in.position(b, i)) <= j && j < in.end_of_keys(b, in.position(b, i));
    score = select(is_seen, in.biased(score, in.bias(b, h, i, j)), lowest(in.type));
  }
  Value scores = c.apply(Operator("scores", in.tensors, compute("y", {b, h, i, j}, score)), call.inputs());
  if (stage != ScoreStage::weights) return scores;
  // A query that may see no key gives zeros, where a plain softmax gives NaN.
  const Value blind =
      map(c, "equal", {c.apply(ops::reduce_max(scores.type(), {-1}), {scores}), number(in.type, -INFINITY)});
  return map(c, "where", {blind, number(in.type, 0), c.apply(ops::softmax(scores.type()), {scores})});
}

Family attention_family() {
  return {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}, {"TensorScatter", tensor_scatter}};
}

}  // namespace weft::onnx_import
