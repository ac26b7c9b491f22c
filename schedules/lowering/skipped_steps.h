#pragma once
// Which iterations of a reduction loop take no step, and which need no test, as in a triangle or a ragged
// row.

#include <span>

#include "weft/dsl/facts.h"

namespace weft {

/// A statement that takes a step if all its tests pass. An undefined test says nothing.
struct StepSite {
  Facts facts;
  std::vector<Expr> tests;
};

/// For one iteration of a loop.
struct StepBounds {
  Expr may_step = true;       ///< Where this is false, no step is taken.
  Expr needs_no_test = true;  ///< Where this is true, the `settled` tests pass throughout.
  std::vector<bool> settled;
  Expr iterations = {};  ///< If defined, no step is taken from this iteration on.
};

/// For the `sites` in the `body` of the loop of `counter`. `before` holds outside the loop and `inside` at
/// the top of the body. Only the first `settling` tests are worth settling.
StepBounds bound_steps(std::span<const StepSite> sites, size_t settling, const Stmt& body,
                       const Expr& counter, const Facts& before, const Facts& inside);

}  // namespace weft
