#pragma once
// A script's loops as a tree, with what each would gain from vectors.

#include "analysis/trip_counts.h"
#include "dependences/dependences.h"
#include "planner/scripts/script_costs.h"
#include "weft/dsl/sizes.h"
#include "weft/runtime/limits.h"

namespace weft::planner {

/// A loop as it is written, with what is estimated and chosen for it.
struct ScriptLoop {
  Stmt statement;
  scripts::Path path;
  std::string name;
  double trips = 1;
  double cycles = 0;         ///< For all iterations, with the usual choices.
  double serial_cycles = 0;  ///< The same if it stays as it is.
  std::vector<ScriptLoop> inner;
  std::optional<scripts::Sharing> sharing;
  std::optional<VectorEstimate> vector;  ///< If it may be vectorized.
  bool gains_from_vectors = false;

  int width = 0;  ///< Of its vector loop, if it gets one.
  bool is_parallel = false;

  [[nodiscard]] const stmt::For& loop() const { return *statement.as<stmt::For>(); }
  [[nodiscard]] std::optional<int64_t> extent() const { return loop().extent.as_integer(); }
  /// Whether its extent is a constant or follows from named sizes, so that `trips` is more than a guess.
  [[nodiscard]] bool has_set_extent() const { return is_made_of_sizes(loop().extent); }
  [[nodiscard]] bool is_split() const { return width > 0 && extent().value_or(max_elements) > width; }
};

/// The outermost loops of `body`.
std::vector<ScriptLoop> survey_loops(const Stmt& body, const Target& target);

/// Null unless its iterations may run at once.
const scripts::Sharing* sharing_of(ScriptLoop& loop);

/// The elements in one copy of each total that its iterations share. A named size may be any size.
double copied_elements(const ScriptLoop& loop);

/// Whether `statement` is, or has in it, a loop of that kind.
bool holds(const Stmt& statement, LoopKind kind);

}  // namespace weft::planner
