#pragma once
// Rewrites of one loop's finished body. `facts` hold at the top of the body.

#include "weft/dsl/facts.h"
#include "weft/schedules/schedule.h"

namespace weft {

/// Whether `node` is a select that an index steers to one of two reads, as in a concatenation.
bool chooses_source(const Expr& node);

/// `body` under tests, with further forms for where the index conditions of its selects are settled
/// throughout. With `has_branches`, so are those of its `If`s.
Stmt partition_body(const Stmt& body, const Facts& facts, bool has_branches);

/// The condition of the first `select` in `body` that reads data, is the same throughout, and is safe to test
/// at the top. It reads nothing that `is_made_later`. Undefined if there is none.
Expr invariant_test(const Stmt& body, const Facts& facts,
                    const std::function<bool(const Tensor&)>& is_made_later);

/// `body` with each `select` on `test` replaced by the arm for `holds`.
Stmt with_test_as(const Stmt& body, const Expr& test, bool holds);

/// `body`, also prefetching what it will read of the directive's tensor some iterations of `counter` later.
Stmt with_prefetch(const Stmt& body, const Facts& facts, const Expr& counter, const Directive& directive);

}  // namespace weft
