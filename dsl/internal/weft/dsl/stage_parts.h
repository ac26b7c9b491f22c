#pragma once
// What recording, scheduling and tuning all need to know about a stage.

#include "weft/dsl/stage.h"

namespace weft {

/// `stage` with its `depth`. Refuses one past `max_stages` here, since even freeing it could overflow the
/// stack.
Stage with_depth(Stage stage);

/// `stage` with `ProductRounding` applied. This comes before any scheduling, so that the stage has one value
/// wherever it is computed.
Stage with_product_rounding(Stage stage);

/// Its axes, and then its reduction axes.
std::vector<Axis> all_axes(const Stage& stage);

/// The next `so_far` of a reduction that meets `terms`, also with `ProductRounding` applied.
std::vector<Expr> reduction_step(const Reducer& reducer, const std::vector<Expr>& so_far,
                                 const std::vector<Expr>& terms);

/// A reduction's values, as terms and the tests under which they count. Each test guards the later ones.
struct GuardedTerms {
  std::vector<Expr> tests;
  std::vector<Expr> terms;
};

/// Takes apart values of the form `select(test, term, start)`, where the step may be skipped instead.
GuardedTerms guarded_terms(const Stage& reduction);

/// Tests that all pass just where `condition` is `wanted`, in the order in which they guard each other.
std::vector<Expr> conjuncts(const Expr& condition, bool wanted = true);

/// Whether `expr` is made only of axes, sizes and constants. Unlike `is_index`, a checked index is not.
bool is_pure_index(const Expr& expr);

/// The different loads that the compute stage `reader` makes from the stage of that name.
std::vector<Expr> loads_from(const Stage& reader, const std::string& producer);

/// The loops that give each element of a script's `storage` its first value.
Stmt fill_loops(const Tensor& storage, const Expr& value, const SourceLocation& where);
/// The same for a box of these extents. `store` is given a position in the box, and writes `storage`.
Stmt fill_loops(const Tensor& storage, const std::vector<Expr>& extents,
                const std::function<Stmt(const std::vector<Expr>&)>& store);
/// Whether `fill_loops` made this. Scheduling drops or vectorizes such loops.
bool is_fill(const Stmt& statement);

}  // namespace weft
