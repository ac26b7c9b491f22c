#pragma once
// Weft's own passes. `Pipeline::builtin` says what each does.

#include "weft/graph/pipeline.h"
#include "weft/schedules/structure.h"

namespace weft {

[[nodiscard]] Graph infer_shapes(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph keep_direct(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph simplify_inference(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph simplify_algebra(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph keep_blocks(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph find_norms_and_rotations(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph skip_roundings(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph find_attention(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph merge_projections(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph read_heads_in_place(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph use_integers(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph fold_padding(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph fold_scales(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph fold_gates(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph use_reciprocals(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph choose_layout(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph keep_halves(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph fold_constants(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph merge_common(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph remove_dead_code(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph fuse(const Graph& graph, const PassContext& context);
[[nodiscard]] Graph fuse_depthwise(const Graph& graph, const PassContext& context);

/// Refuses an `after` whose nodes are inconsistent, or that callers could not use in place of `before`.
void verify(const Graph& before, const Graph& after);

/// Whether this node is a contraction or has a recipe, so that a pass must not restructure its operator.
inline bool is_anchor(const Node& node, const PassContext& context) {
  return node.op && (node.fusion || context.recipes.has(node.op->kind()) || is_contraction(*node.op));
}

}  // namespace weft
