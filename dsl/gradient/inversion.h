#pragma once
// Finds the iterations of a loop nest that read a given element.

#include "weft/dsl/facts.h"

namespace weft::derive {

/// For each value of `summed` at which the conditions hold, `values` gives one such iteration.
struct Inversion {
  std::vector<Axis> summed;
  ir::Substitution values;
  std::vector<Expr> conditions;
};

/// `indices` are in terms of `loops`, and the element is at `element`. Iterations in which `guard` fails may
/// be left out. Nothing if an index has data, or is not linear but for quotients, remainders and a clamp.
std::optional<Inversion> invert(const std::vector<Expr>& indices, const std::vector<Axis>& loops,
                                const std::vector<Axis>& element, const Expr& guard);

/// What `index` gains when `variable` gains 1, if sizes alone decide that.
std::optional<Expr> coefficient_of(const Expr& variable, const Expr& index);

}  // namespace weft::derive
