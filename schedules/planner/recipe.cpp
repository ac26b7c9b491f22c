// Gives knobs their values, and finds the recipe that plans an operator.

#include "weft/schedules/recipe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "planner/steps.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {

int Knobs::choose(const std::string& name, std::vector<int> candidates, int fallback) {
  if (!contains(candidates, fallback)) candidates.push_back(fallback);
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  const auto given = values_.find(name);
  const int usual = given == values_.end() ? fallback : given->second;
  const int value = chooser_ ? chooser_({name, candidates, usual}) : usual;
  if (!contains(candidates, value)) fail("knob '{}' takes one of {}, not {}", name, candidates, value);
  declared_.push_back({name, std::move(candidates), value});
  return value;
}

int Knobs::choose_factor(const std::string& name, int extent, int fallback) {
  std::vector<int> factors;
  for (int64_t power = 1; power <= extent; power *= 2) factors.push_back(static_cast<int>(power));
  for (int divisor = 1; divisor <= extent / divisor; ++divisor) {
    if (extent % divisor == 0) factors.insert(factors.end(), {divisor, extent / divisor});
  }
  return choose(name, std::move(factors), fallback);
}

std::vector<std::string> Knobs::choose_order(const std::string& name, const std::vector<std::string>& loops) {
  constexpr size_t most_loops = 6;
  if (loops.size() > most_loops) fail("knob '{}' can order {} loops, not {}", name, most_loops, loops.size());
  std::vector<size_t> order(loops.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> numbers = {0};
  while (std::ranges::next_permutation(order).found) numbers.push_back(numbers.back() + 1);
  for (int steps = choose(name, numbers, 0); steps > 0; --steps) std::ranges::next_permutation(order);
  std::vector<std::string> ordered;
  ordered.reserve(order.size());
  for (const size_t position : order) ordered.push_back(loops[position]);
  return ordered;
}

void Knobs::require(bool holds, const std::string& reason) {
  if (!holds) fail("the knobs do not suit the recipe: {}", reason);
}

std::map<std::string, int> Knobs::values() const {
  std::map<std::string, int> chosen;
  for (const Knob& knob : declared_) chosen[knob.name] = knob.value;
  return chosen;
}

RecipeBook RecipeBook::with_first_choice(Recipe recipe) const {
  RecipeBook result = *this;
  result.first_choices_.insert(result.first_choices_.begin(), std::move(recipe));
  return result;
}

RecipeBook RecipeBook::with(const std::string& kind, Recipe recipe,
                            std::set<std::string> covered_kinds) const {
  RecipeBook result = *this;
  std::erase_if(result.recipes_,
                [&](const auto& entry) { return entry.second.covered_kinds.contains(kind); });
  result.recipes_[kind] = {std::move(recipe), std::move(covered_kinds)};
  return result;
}

Plan RecipeBook::plan(const Operator& op, const Target& target) const {
  Knobs defaults;
  return plan(op, target, defaults);
}

Plan RecipeBook::plan(const Operator& op, const Target& target, Knobs& knobs) const {
  for (const Recipe& recipe : first_choices_) {
    if (std::optional<Plan> made = recipe(op, target, knobs)) return *std::move(made);
  }
  if (const auto recipe = recipes_.find(op.kind()); recipe != recipes_.end()) {
    if (std::optional<Plan> made = recipe->second.recipe(op, target, knobs)) return *std::move(made);
  }
  return planner::plan_by_structure(op, target, knobs, true);
}

}  // namespace weft
