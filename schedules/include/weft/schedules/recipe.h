#pragma once
// Recipes, which plan an operator for a target, and the knobs that they leave to the tuner.

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "weft/dsl/operator.h"
#include "weft/schedules/schedule.h"
#include "weft/schedules/target.h"

namespace weft {

using KnobValues = std::map<std::string, int>;

/// The choices that a recipe leaves open. It declares each by asking for its value.
class Knobs {
 public:
  struct Knob {
    std::string name;
    std::vector<int> candidates;
    int value = 0;
  };

  Knobs() = default;
  /// `values` take the place of the recipe's defaults.
  explicit Knobs(KnobValues values) : values_(std::move(values)) {}

  /// `chooser` is shown each knob with its default, and gives one of its candidates.
  explicit Knobs(std::function<int(const Knob&)> chooser) : chooser_(std::move(chooser)) {}

  /// The value given for `name`, which must be `fallback` or a candidate, or else `fallback`.
  int choose(const std::string& name, std::vector<int> candidates, int fallback);

  /// A power of two or a divisor of `extent`, up to `extent`; or else `fallback`.
  int choose_factor(const std::string& name, int extent, int fallback);
  /// `loops`, at most six, in some order. The default is the one given.
  std::vector<std::string> choose_order(const std::string& name, const std::vector<std::string>& loops);
  /// Refuses the values chosen so far unless `holds`. The tuner then skips them without compiling.
  static void require(bool holds, const std::string& reason);

  /// The value of each knob that has been asked for.
  [[nodiscard]] KnobValues values() const;
  /// What has been asked for so far, in order.
  [[nodiscard]] const std::vector<Knob>& declared() const { return declared_; }

 private:
  KnobValues values_;
  std::function<int(const Knob&)> chooser_;
  std::vector<Knob> declared_;
};

/// One way to compute a logical operator.
struct Plan {
  /// Has the logical operator's inputs, in order, and its outputs, but takes packed inputs in packed form.
  Operator op;
  Schedule schedule;
  /// By input position: the operator that packs that input. For weights it runs once.
  std::map<size_t, Operator> packers = {};
  /// For any of those, an injective operator that undoes it. A table that a graph also looks rows up in, as a
  /// tied embedding, is then kept only in its packed form.
  std::map<size_t, Operator> unpackers = {};
};

/// Gives no plan for an operator that it does not suit, which the planner then takes.
using Recipe = std::function<std::optional<Plan>(const Operator& op, const Target& target, Knobs& knobs)>;

/// Recipes by operator kind. A value: adding to a copy changes no other.
class RecipeBook {
 public:
  /// The recipes for Weft's own operators. The recipes layer defines it.
  static const RecipeBook& builtin();

  /// Replaces any recipe that `kind` had. A recipe for a fused kind names the `covered_kinds` whose work it
  /// does, and is dropped when one of those gets a new recipe, which it would otherwise bypass.
  [[nodiscard]] RecipeBook with(const std::string& kind, Recipe recipe,
                                std::set<std::string> covered_kinds = {}) const;
  /// `recipe` is asked about every operator, ahead of the one for its kind and of earlier first choices.
  [[nodiscard]] RecipeBook with_first_choice(Recipe recipe) const;
  [[nodiscard]] bool has(const std::string& kind) const { return recipes_.contains(kind); }

  /// The recipe's plan, or else the planner's. That one has packers only for `op.constant_inputs()`.
  [[nodiscard]] Plan plan(const Operator& op, const Target& target) const;
  [[nodiscard]] Plan plan(const Operator& op, const Target& target, Knobs& knobs) const;

 private:
  struct Entry {
    Recipe recipe;
    std::set<std::string> covered_kinds;
  };

  std::map<std::string, Entry> recipes_;
  std::vector<Recipe> first_choices_;
};

/// The planner's schedule for `op` itself, which packs as it runs.
Schedule generic_schedule(const Operator& op, const Target& target);

}  // namespace weft
