#pragma once
// Runs the short last iteration of a split, whose length only the call knows, as pieces of constant lengths.

#include "lowering/loop_builder.h"

namespace weft {

/// Whether the inner part of `split` is all unrolled or vector loops, and may be cut at `at`.
bool may_cut_tail(const NestPoint& at, const LoopRelation& split);

/// `at` is in the last iteration of `split`. `body` is asked once for each length of piece.
Stmt tail_in_pieces(const NestPoint& at, const LoopRelation& split,
                    const std::function<Stmt(const NestPoint&)>& body);

}  // namespace weft
