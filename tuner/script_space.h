#pragma once
// The knobs that are derived from the loops of a script. Each is named after its stage.

#include "weft/dsl/stage.h"
#include "weft/schedules/recipe.h"

namespace weft::tuner {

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
