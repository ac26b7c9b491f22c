#pragma once
// Where a script touches its mutable storage.

#include <optional>
#include <set>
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

/// The axis of `array` whose index is `counter` in all of `accesses`.
std::optional<size_t> sliced_axis(const Tensor& array, const Expr& counter,
                                  const std::vector<Access>& accesses);

/// `statement` with each statement directly inside it replaced. `path` leads to that one during the call.
Stmt map_inside(const Stmt& statement, Path& path, const std::function<Stmt(const Stmt&)>& rule);

/// Visits each load in `statement`, of any tensor, and the target of each store.
void for_each_load(const Stmt& statement,
                   const std::function<void(const Expr& load, const Path& path)>& visitor);

/// The first `Break`, or else also `Continue`, that belongs to the loop whose body this is.
Stmt find_jump(const Stmt& body, bool or_continue = false);

/// The variables that `statement` binds, with its own counter if it is a loop.
using Variables = std::set<const ExprNode*>;
Variables bound_in(const Stmt& statement);

/// Whether `expr` has one value throughout a statement that binds `inside`, and can be evaluated ahead of it.
bool is_invariant(const Expr& expr, const Variables& inside);

/// Whether there is a `For` or a `Repeat` in `statement`, or it is one.
bool has_loop(const Stmt& statement);

}  // namespace weft::scripts
