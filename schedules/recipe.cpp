#include "weft/schedules/recipe.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/runtime/fail.h"

namespace weft {

int Knobs::choose(const std::string& name, std::vector<int> candidates, int fallback) {
  if (std::ranges::count(candidates, fallback) == 0) candidates.push_back(fallback);
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  const auto given = values_.find(name);
  const int value = given == values_.end() ? fallback : given->second;
  if (std::ranges::count(candidates, value) == 0) fail("knob '{}' takes one of {}, not {}", name, candidates, value);
  declared_.push_back({name, std::move(candidates), value});
  return value;
}

RecipeBook RecipeBook::with(const std::string& kind, Recipe recipe) const {
  RecipeBook result = *this;
  result.recipes_[kind] = std::move(recipe);
  return result;
}

Plan RecipeBook::plan(const Operator& op, const Target& target) const {
  Knobs defaults;
  return plan(op, target, defaults);
}

Plan RecipeBook::plan(const Operator& op, const Target& target, Knobs& knobs) const {
  if (const auto recipe = recipes_.find(op.kind()); recipe != recipes_.end()) {
    if (std::optional<Plan> made = recipe->second(op, target, knobs)) return *std::move(made);
  }
  return {op, generic_schedule(op, target)};
}

}  // namespace weft
