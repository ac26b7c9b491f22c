#pragma once
// Lets other Python threads run while Weft compiles.

#include <mutex>
#include <shared_mutex>

#include "binding.h"

namespace weft::python {

/// The tuner forks, so it holds this alone, and whatever else may compile shares it.
inline std::shared_mutex& compiler_lock() {
  static std::shared_mutex lock;
  return lock;
}

template <class Work>
auto while_others_run(const Work& work) {
  const nb::gil_scoped_release others_run;
  const std::shared_lock compiling(compiler_lock());
  return work();
}

}  // namespace weft::python
