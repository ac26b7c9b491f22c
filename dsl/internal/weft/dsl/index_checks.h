#pragma once
// How every index comes to be proven in range, or checked when it runs.

#include "weft/dsl/facts.h"
#include "weft/dsl/stage.h"

namespace weft {

/// Above this, a bound comes from the range of a named size or of a type, and says nothing of use.
inline constexpr int64_t largest_real_bound = int64_t{1} << 29;

}  // namespace weft

namespace weft::ir {

/// `index`, checked at run time against the extent of `tensor` along `axis`.
Expr checked_index(const Tensor& tensor, size_t axis, const Expr& index, const SourceLocation& where);

/// Rebuilds the loads of `expr` through `rule`, inner ones first. It is told what is known where the load is
/// read, and the condition under which it is: undefined if always.
using LoadRule = std::function<Expr(const Expr& load, const Facts& facts, const Expr& guard)>;
Expr rewrite_loads(const Expr& expr, const Facts& facts, const LoadRule& rule);

/// `stage` with a `checked_index` around each index that cannot be proven in range from `given`.
Stage with_index_checks(Stage stage, const Facts& given = {});

/// Turns each `checked_index` into an `Assert` ahead of its statement.
Stmt hoist_index_checks(const Stmt& statement);

/// Refuses an index of a compute stage that is sure to leave its tensor.
void refuse_stray_indices(const Stage& stage);

/// Asserts, on the named sizes alone, that each extent of `op` is possible and that no tensor or index
/// expression outgrows 32 bits. What constant sizes already break is refused at once.
std::vector<stmt::Assert> size_checks(const Operator& op);

}  // namespace weft::ir
