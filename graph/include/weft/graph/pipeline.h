#pragma once
// Graph passes, and how to order, choose and watch them.

#include <functional>
#include <iosfwd>

#include "weft/graph/graph.h"
#include "weft/schedules/recipe.h"

namespace weft {

inline constexpr int highest_level = 3;

/// What a pass may consult.
struct PassContext {
  const Target& target;
  const RecipeBook& recipes;  ///< An operator that has a recipe is an anchor, and must keep its kind.
  int level = highest_level;
};

struct Pass {
  std::string name;
  int level = 0;  ///< The lowest level at which it runs.
  std::string description;
  std::function<Graph(const Graph&, const PassContext&)> run;
  std::vector<std::string> needs = {};  ///< Properties that an earlier pass must provide.
  std::vector<std::string> provides = {};
  /// Why the graph cannot be built without it. Empty for a pass that may be disabled.
  std::string mandatory_because = {};
};

/// Watches passes run. Either function may be absent.
struct Instrument {
  /// Returns false to veto the pass.
  std::function<bool(const Pass&, const Graph&)> before = {};
  std::function<void(const Pass&, const Graph& before, const Graph& after, double seconds)> after = {};
};

// Each writes to `out`, which must outlive it.
Instrument time_passes(std::ostream& out);
Instrument print_after_passes(std::ostream& out);
/// The nodes that each pass removed and added.
Instrument diff_passes(std::ostream& out);

struct PassOptions {
  int level = highest_level;
  std::vector<std::string> disabled = {};
  std::vector<std::string> required = {};  ///< These run whatever the level, with the passes that they need.
  std::vector<Instrument> instruments = {};
};

/// A list of passes with distinct names. A value: adding to a copy changes no other.
class Pipeline {
 public:
  /// Weft's own passes.
  static const Pipeline& builtin();

  [[nodiscard]] Pipeline with(Pass pass) const;  ///< At the end.
  [[nodiscard]] Pipeline with_before(const std::string& name, Pass pass) const;
  [[nodiscard]] Pipeline with_after(const std::string& name, Pass pass) const;
  /// The passes up to and including this one.
  [[nodiscard]] Pipeline through(const std::string& name) const;

  [[nodiscard]] const std::vector<Pass>& passes() const { return passes_; }

  /// The passes that `options` choose. Refuses an unknown name, and disabling a pass that is mandatory,
  /// required or needed.
  [[nodiscard]] Pipeline select(const PassOptions& options) const;

  /// Runs every pass of this list. A pass that fails, or breaks the graph, is named in the error.
  [[nodiscard]] Graph run(const Graph& graph, const PassContext& context,
                          const std::vector<Instrument>& instruments = {}) const;

 private:
  [[nodiscard]] size_t position(const std::string& name) const;
  [[nodiscard]] Pipeline inserted(size_t at, Pass pass) const;

  std::vector<Pass> passes_;
};

}  // namespace weft
