#pragma once
// Prints an exported pipeline as the Halide C++ that makes it.

#include "weft/dsl/operator.h"
#include "weft/schedules/schedule.h"

namespace weft {

/// A translation unit with one function. A schedule that cannot be exported is left out, and a comment says
/// why.
std::string funcs_source(const Operator& op, const Schedule& schedule, const std::string& function);

}  // namespace weft
