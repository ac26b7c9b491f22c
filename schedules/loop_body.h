#pragma once
// Rewrites of one loop's finished body. `facts` hold at the top of the body.

#include "weft/dsl/facts.h"
#include "weft/schedules/schedule.h"

namespace weft {

/// Whether `node` is a select that an index steers to one of two reads, as in a concatenation.
bool chooses_source(const Expr& node);

/// `body` under tests, with further forms for where the index conditions of its selects are settled
/// throughout.
Stmt partition_body(const Stmt& body, const Facts& facts);

/// `body`, also prefetching what it will read of the directive's tensor some rounds of `counter` later.
Stmt with_prefetch(const Stmt& body, const Facts& facts, const Expr& counter, const Directive& directive);

}  // namespace weft
