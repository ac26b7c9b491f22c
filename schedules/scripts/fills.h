#pragma once
// The loops that give a script's arrays their first values.

#include "weft/dsl/stage.h"

namespace weft::scripts {

using TensorTest = std::function<bool(const Tensor&)>;

/// `body` without the fills, of the arrays that `is_wanted` accepts, that isl proves to be overwritten.
Stmt without_dead_fills(const Stmt& body, const std::vector<Tensor>& outputs, const TensorTest& is_wanted);

/// Takes the fill of `output` out of `body`, and gives its store. Undefined if there is none.
Stmt take_fill(Stmt& body, const Tensor& output);

/// A loop of which each iteration has one slice of an array, along `axis`, and which reaches all slices.
struct CoveringLoop {
  Expr counter;
  size_t axis = 0;
};
/// The loops around all that `body` does with `output`, outermost first. Its fill must have been taken.
std::vector<CoveringLoop> covering_loops(const Stmt& body, const Tensor& output);

/// The loops of `fill`, a store that `take_fill` gave, for the slice that one iteration of `loops` has.
Stmt fill_of_slice(const Stmt& fill, const std::vector<CoveringLoop>& loops);

/// `body`, where each slice of `output` is filled by the iteration that uses it, while it is in the cache.
Stmt with_late_fill(const Stmt& body, const Tensor& output,
                    const std::function<bool(const Expr& counter)>& may_enter);

/// A nest of loops with no dependences, with the innermost one vectorized.
Stmt vectorized_fill(const Stmt& fill);

/// The same inside a vector loop. A copy is unrolled, so that the generator can transpose it.
Stmt fill_for_lanes(const Stmt& fill);

}  // namespace weft::scripts
