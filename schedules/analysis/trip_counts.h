#pragma once
// How often the loops of a script are likely to run.

#include "dependences/accesses.h"

namespace weft {

/// The likely number of iterations of the `For` or `Repeat` that stands at the end of `path`.
double likely_trips(const Stmt& loop, const scripts::Path& path);

/// How often execution is likely to reach the end of `path`, if it takes every branch.
double likely_runs(const scripts::Path& path);

}  // namespace weft
