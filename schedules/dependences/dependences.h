#pragma once
// Which accesses of a script may touch the same element. What cannot be ruled out counts as a conflict.

#include <optional>

#include "dependences/accesses.h"

namespace weft::scripts {

/// Two accesses, at least one a write, that may touch one element in different iterations.
struct Conflict {
  Access first, second;
  bool depends_on_data = false;
};

/// "one iteration writes y[i] (at a.cpp:3), and another may read y[i - 1] (at a.cpp:4)"
std::string to_string(const Conflict& conflict);
/// "y[i] (at a.cpp:3)"
std::string to_string(const Access& access);

/// What the iterations of a loop have in common.
struct Sharing {
  std::optional<Conflict> conflict;
  /// The arrays in which they meet only to accumulate. Each iteration can work on a copy of those.
  std::vector<std::string> totals;
};

/// For `loop`, which stands at the end of `path`. With `trust_data`, indices that depend on data are taken
/// not to meet.
Sharing sharing_between_iterations(const Path& path, const Stmt& loop, bool trust_data);

/// A conflict whose order would change if the loops of `nest` with the counters `before` went into the order
/// `after`. Accumulations may change their order.
std::optional<Conflict> conflict_on_reordering(const Path& path, const Stmt& nest,
                                               const std::vector<Expr>& before,
                                               const std::vector<Expr>& after);

/// A write to `output` in `body`, and a read of the same element of `input` that may come after it.
std::optional<Conflict> conflict_in_place(const Stmt& body, const Tensor& input, const Tensor& output);

/// Whether each read of the tensor that `fill` writes is sure to follow another write of that element. The
/// caller reads all of an output. `accesses` are those of the whole script.
bool is_overwritten(const Access& fill, const std::vector<Access>& accesses, bool is_output);

}  // namespace weft::scripts
