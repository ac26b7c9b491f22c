#pragma once
// The search over one operator's knob values.

#include <deque>
#include <random>
#include <set>

#include "weft/tuner/tuner.h"

namespace weft::tuner {

struct Candidate {
  std::vector<Knobs::Knob> declared;
  KnobValues knobs;
  Plan plan;
};

/// Chooses which knob values to try next. Which knobs there are may depend on the values of earlier ones.
class Search {
 public:
  /// `space` refuses values that break one of its constraints.
  Search(std::function<Plan(Knobs&)> space, Strategy strategy, unsigned seed);

  /// Tried before anything else, with the nearest values that the space has.
  void suggest(KnobValues knobs) { suggestions_.push_back(std::move(knobs)); }
  /// Keeps a plan that is measured by other means from being proposed.
  void exclude(const Plan& plan);
  /// A `speedup` of 0 stands for a failure.
  void learn(const KnobValues& knobs, double speedup);

  /// A plan that has not been tried, unless none can be found.
  std::optional<Candidate> next();

 private:
  struct Trial {
    KnobValues knobs;
    double score;
  };
  struct Effect {
    double mean = 0;
    int trials = 0;
  };
  using Effects = std::map<std::pair<std::string, int>, Effect>;

  size_t below(size_t count) { return random_() % count; }
  std::optional<Candidate> instantiate(const std::function<int(const Knobs::Knob&)>& chooser) const;
  std::optional<Candidate> if_new(std::optional<Candidate> candidate);
  [[nodiscard]] Effects fit_effects() const;
  KnobValues mutated(const Candidate& parent);
  std::optional<Candidate> next_variation();

  std::function<Plan(Knobs&)> space_;
  Strategy strategy_;
  std::mt19937 random_;
  std::deque<KnobValues> suggestions_;
  std::vector<Trial> trials_;  // The best first.
  std::set<KnobValues> seen_knobs_;
  std::set<size_t> seen_plans_;
};

}  // namespace weft::tuner
