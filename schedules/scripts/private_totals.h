#pragma once
// Copies of an accumulator for the lanes, tasks or iterations of a loop.

#include "scripts/band.h"

namespace weft::scripts {

/// The extents of the axes along which `loop` moves through `total`. A copy has only those.
std::vector<Expr> copied_extents(const Stmt& loop, const Tensor& total);

/// `body`, where each loop with `private_totals` accumulates into copies, which are reduced afterwards. Its
/// index checks must be statements by now.
Stmt with_private_totals(const Stmt& body, const LoopRecords& records);

}  // namespace weft::scripts
