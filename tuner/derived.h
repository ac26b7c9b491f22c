#pragma once
// The knobs that are derived from the loops of one stage. Each is named after its stage.

#include <set>

#include "weft/dsl/stage.h"
#include "weft/schedules/recipe.h"

namespace weft::tuner {

/// The two loops of a stage in which others can be computed: over blocks along one axis, then along another.
struct BlockLoops {
  std::string stage, outer, inner;
};

/// What is computed inside a stage's blocks, which decides their usual shape.
enum class Guests : uint8_t {
  others,
  row_totals,  ///< Reductions that a whole row shares.
  products,    ///< Reductions with a result for each element.
};

struct StageChoice {
  Schedule schedule;
  std::optional<BlockLoops> blocks;
};

/// `host` is where the stage is computed, if not at the root. The tensors in `packable` exist whole by then.
StageChoice choose_compute_loops(const Stage& stage, const std::optional<BlockLoops>& host, Guests guests,
                                 const std::set<std::string>& packable, const Target& target, Knobs& knobs);

/// What may be done to each loop of a script. Finding that out takes dependence tests, so it is done once.
class ScriptSpace {
 public:
  ScriptSpace(const Operator& op, const Stage& stage, const Target& target);

  [[nodiscard]] Schedule choose(Knobs& knobs) const;

 private:
  struct ScriptLoop {
    std::string name;
    std::vector<std::string> around;
    bool can_swap = false;  // With the loop around it.
    bool can_split = false, can_vectorize = false, can_be_parallel = false;
  };

  std::string stage_;
  int lanes_;
  std::vector<ScriptLoop> loops_;
};

}  // namespace weft::tuner
