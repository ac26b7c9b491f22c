#pragma once
// The names by which a schedule knows a script's loops.

#include "dependences/accesses.h"
#include "scripts/band.h"

namespace weft::scripts {

/// A name for each loop that no other has: its own, or "i#2" for the second of several named "i".
std::map<Expr, std::string, ir::Before> distinct_names(const Stmt& body);

/// A record for each loop, under its distinct name if `directives` use that, and otherwise under its own.
LoopRecords named_loops(const Stmt& body, const std::vector<Directive>& directives);

/// Whether a directive names `loop`, or a part that is split from it. Only these `kinds` count, if any are
/// given.
bool is_named_by(const std::string& loop, const std::vector<Directive>& directives,
                 const std::vector<std::string>& kinds = {});

}  // namespace weft::scripts
