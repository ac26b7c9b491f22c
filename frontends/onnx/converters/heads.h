#pragma once
// What the converters of attention share. Heads are (batch, heads, positions, size) unless said otherwise.

#include "converters/converters.h"
#include "weft/graph/attention_call.h"

namespace weft::onnx_import {

/// The attribute of that name, which must be positive.
int64_t head_count(Call c, const char* name);
/// (batch, positions, heads * size) as (batch, positions, heads, size).
Value split_heads(Call c, const Value& x, int64_t heads);
/// Swaps the positions and the heads.
Value swap_heads(Call c, const Value& x);
/// Heads as (batch, positions, heads * size).
Value joined_heads(Call c, const Value& x);

/// `mask` in rank 4, as bools or as floats like `q`.
Value as_mask(Call c, const Value& mask, const Value& q);

/// `mask`, made long enough to hide all `keys` beyond its end.
Value padded_mask(Call c, const Value& mask, const Dim& keys);

/// `x`, whose heads lie along `head_axis`, turned by angles that are (batch, positions, pairs).
Value rotated(Call c, const Value& x, int64_t head_axis, const Value& cos, const Value& sin, int64_t turned,
              bool interleaved);

/// The scores of `call`, as (batch, heads, queries, keys).
enum class ScoreStage : uint8_t { product, capped, masked, weights };
Value scores_of(Call c, const AttentionCall& call, ScoreStage stage);

}  // namespace weft::onnx_import
