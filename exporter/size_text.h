#pragma once

#include <vector>

#include "weft/dsl/expr.h"

namespace weft::aot {

/// C, in 64 bits, for an integer or bool expression of named sizes. `sizes[i]` stands for `names[i]`.
std::string size_text(const Expr& expr, const std::vector<std::string>& names);

}  // namespace weft::aot
