// Proposes knob values by mutating the best plans so far, and ranks the mutations with a fitted model.

#include "search.h"

#include <algorithm>
#include <cmath>

#include "weft/dsl/printer.h"

namespace weft::tuner {
namespace {

constexpr int variations_ranked = 24;
// Attempts at finding an untried plan. Only the first few vary a parent; the others draw at random.
constexpr int most_attempts = 150;
constexpr int most_guided_attempts = 8;
constexpr size_t random_one_in = 12;  // How often one of those first few draws at random too.
constexpr size_t parents = 4;         // How many of the best trials may be varied.
constexpr int fitting_passes = 8;
// Scores are logarithms of speedups. The floor keeps one very slow plan from ruling out all of its values.
constexpr double lowest_score = -1.5;
constexpr double widest_parent_gap = 0.25;  // How far a parent may score below the best.
constexpr double doubt = 0.12;  // The standard deviation of the effect of a value that no trial has had.

std::function<int(const Knobs::Knob&)> nearest_to(const KnobValues& wanted) {
  return [&wanted](const Knobs::Knob& knob) {
    const auto found = wanted.find(knob.name);
    if (found == wanted.end()) return knob.value;
    return std::ranges::min(knob.candidates, {},
                            [&](int value) { return std::abs(int64_t{value} - found->second); });
  };
}

size_t fingerprint(const Plan& plan) {
  return std::hash<std::string>()(to_string(plan.op) + to_string(plan.schedule));
}

}  // namespace

Search::Search(std::function<Plan(Knobs&)> space, Strategy strategy, unsigned seed)
    : space_(std::move(space)), strategy_(strategy), random_(seed) {}

void Search::exclude(const Plan& plan) { seen_plans_.insert(fingerprint(plan)); }

void Search::learn(const KnobValues& knobs, double speedup) {
  seen_knobs_.insert(knobs);
  const Trial trial{knobs, speedup > 0 ? std::log(speedup) : -INFINITY};
  trials_.insert(std::ranges::upper_bound(trials_, trial.score, std::greater(), &Trial::score), trial);
}

std::optional<Candidate> Search::instantiate(const std::function<int(const Knobs::Knob&)>& chooser) const {
  Knobs knobs(chooser);
  try {
    Plan plan = space_(knobs);
    return Candidate{knobs.declared(), knobs.values(), std::move(plan)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Candidate> Search::if_new(std::optional<Candidate> candidate) {
  const bool is_new = candidate && seen_knobs_.insert(candidate->knobs).second &&
                      seen_plans_.insert(fingerprint(candidate->plan)).second;
  return is_new ? std::move(candidate) : std::nullopt;
}

// A plan's score is modelled as a sum of one effect for each value, fitted by coordinate descent.
Search::Effects Search::fit_effects() const {
  std::map<Effects::key_type, std::vector<size_t>> users;
  std::vector<double> residuals;
  double total = 0;
  for (const Trial& trial : trials_) {
    for (const auto& value : trial.knobs) users[value].push_back(residuals.size());
    total += residuals.emplace_back(std::max(trial.score - std::max(trials_[0].score, 0.0), lowest_score));
  }
  for (double& residual : residuals) residual -= total / static_cast<double>(residuals.size());

  Effects effects;
  for (int pass = 0; pass < fitting_passes; ++pass) {
    for (const auto& [value, trials] : users) {
      Effect& effect = effects[value];
      effect.trials = static_cast<int>(trials.size());
      double unexplained = 0;
      for (const size_t trial : trials) unexplained += residuals[trial] + effect.mean;
      const double change = unexplained / (effect.trials + 1) - effect.mean;
      effect.mean += change;
      for (const size_t trial : trials) residuals[trial] -= change;
    }
  }
  return effects;
}

KnobValues Search::mutated(const Candidate& parent) {
  KnobValues knobs = parent.knobs;
  std::vector<Knobs::Knob> open = parent.declared;
  std::erase_if(open, [](const Knobs::Knob& knob) { return knob.candidates.size() < 2; });
  for (bool again = !open.empty(); again; again = below(2) == 0) {
    const Knobs::Knob& knob = open[below(open.size())];
    const size_t count = knob.candidates.size();
    const size_t position = std::ranges::find(knob.candidates, knob.value) - knob.candidates.begin();
    const auto to_any_other = [&] { return 1 + below(count - 1); };
    const auto to_neighbor = [&] { return below(2) == 0 ? 1 : count - 1; };
    const size_t step = below(2) == 0 ? to_any_other() : to_neighbor();
    knobs[knob.name] = knob.candidates[(position + step) % count];
  }
  return knobs;
}

std::optional<Candidate> Search::next_variation() {
  size_t rank = below(2) == 0 ? 0 : below(std::min(trials_.size(), parents));
  if (trials_[rank].score < trials_[0].score - widest_parent_gap) rank = 0;
  const std::optional<Candidate> parent = instantiate(nearest_to(trials_[rank].knobs));
  if (!parent) return std::nullopt;

  // Each effect gets noise that shrinks with its trials, so that values which are little known get a turn.
  Effects effects = fit_effects();
  std::normal_distribution<double> noise(0, doubt);
  for (const Knobs::Knob& knob : parent->declared) {
    for (const int value : knob.candidates) {
      Effect& effect = effects[{knob.name, value}];
      effect.mean += noise(random_) / std::sqrt(1 + effect.trials);
    }
  }
  std::multimap<double, KnobValues, std::greater<>> ranked;
  for (int i = 0; i < variations_ranked; ++i) {
    KnobValues knobs = mutated(*parent);
    double score = 0;
    for (const auto& value : knobs) score += effects[value].mean;
    ranked.emplace(score, std::move(knobs));
  }
  for (const auto& [score, knobs] : ranked) {
    if (seen_knobs_.contains(knobs)) continue;
    if (std::optional<Candidate> candidate = if_new(instantiate(nearest_to(knobs)))) return candidate;
    seen_knobs_.insert(knobs);
  }
  return std::nullopt;
}

std::optional<Candidate> Search::next() {
  const bool is_guided = strategy_ == Strategy::guided;
  while (is_guided && !suggestions_.empty()) {
    const KnobValues knobs = std::move(suggestions_.front());
    suggestions_.pop_front();
    if (std::optional<Candidate> candidate = if_new(instantiate(nearest_to(knobs)))) return candidate;
  }
  const auto any = [&](const Knobs::Knob& knob) { return knob.candidates[below(knob.candidates.size())]; };
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    const bool varies =
        is_guided && !trials_.empty() && attempt < most_guided_attempts && below(random_one_in) != 0;
    if (std::optional<Candidate> candidate = varies ? next_variation() : if_new(instantiate(any)))
      return candidate;
  }
  return std::nullopt;
}

}  // namespace weft::tuner
