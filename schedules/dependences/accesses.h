#pragma once
// Where a script touches its mutable storage.

#include <span>

#include "weft/dsl/stmt.h"

namespace weft::scripts {

/// A statement around some point of a script: a `For`, `Repeat`, `Let`, `Allocate`, or one arm of an `If`.
struct Enclosure {
  Stmt statement;
  bool is_else = false;

  bool operator==(const Enclosure& other) const {
    return statement.operator->() == other.statement.operator->() && is_else == other.is_else;
  }
};

/// Outermost first.
using Path = std::vector<Enclosure>;

struct Access {
  Expr element;  ///< As a load.
  bool writes = false;
  SourceLocation where;
  Path path;  ///< From the statement that was searched.
};

/// The reads and writes of mutable storage in `statement`, in the order written.
std::vector<Access> accesses_in(const Stmt& statement);

/// `statement` with each statement directly inside it replaced. `path` leads to that one during the call.
Stmt map_inside(const Stmt& statement, Path& path, const std::function<Stmt(const Stmt&)>& rule);

/// The first `Break`, or else also `Continue`, that belongs to the loop whose body this is.
Stmt find_jump(const Stmt& body, bool or_continue = false);

}  // namespace weft::scripts
