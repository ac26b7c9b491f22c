#pragma once
// Writes the executor's tables as C.

#include "weft/graph/executable_tables.h"

namespace weft::aot {

struct ExecutableText {
  std::string definitions;  ///< Of the arrays, whose names start with the prefix.
  std::string initializer;  ///< Of the `weft_executable` that points at them.
};

/// `kernels` has a symbol, or "NULL", for each of the program's kernels.
ExecutableText executable_text(const ExecutableTables& tables, const std::vector<std::string>& kernels,
                               const std::string& prefix);

}  // namespace weft::aot
