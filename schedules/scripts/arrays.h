#pragma once
// Where and how a script's arrays are stored.

#include "scripts/fills.h"
#include "weft/dsl/facts.h"
#include "weft/schedules/schedule.h"

namespace weft::scripts {

/// Whether a directive for `name` means this array of `script`. The name may be qualified, as in
/// "script.array".
bool is_named(const Tensor& array, const std::string& script, const std::string& name);

/// `body`, working on a copy of the part that it touches of each array that `is_wanted` and is from outside.
Stmt with_cache(const Stmt& body, const Facts& facts, const TensorTest& is_wanted, const std::string& cache);

// These are for the scratch and the variables that `is_wanted`, and refuse `directive` if there is none.
Stmt with_storage_order(const Stmt& body, const TensorTest& is_wanted, const Directive& directive);
Stmt with_registers(const Stmt& body, const TensorTest& is_wanted, const Directive& directive);

}  // namespace weft::scripts
