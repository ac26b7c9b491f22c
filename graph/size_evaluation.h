#pragma once

#include <map>

#include "weft/dsl/expr.h"

namespace weft {

using Counts = std::map<std::string, int64_t>;

/// The value of an integer or bool expression of named sizes. Allocates nothing.
int64_t evaluate_sizes(const Expr& expr, const Counts& counts);

}  // namespace weft
