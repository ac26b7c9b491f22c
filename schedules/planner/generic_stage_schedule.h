#pragma once
// The part of the generic schedule that shapes one stage's loops.

#include <set>

#include "planner/access_pattern.h"
#include "weft/schedules/recipe.h"

namespace weft {

/// The generic schedule's choices for the loops of one compute stage.
class GenericStageSchedule {
 public:
  GenericStageSchedule(const Stage& stage, const Target& target);

  /// How many leading axes can run outside the stage's own vectors and tiles.
  [[nodiscard]] size_t free_axes() const;
  [[nodiscard]] int64_t work() const;

  /// Schedules the axes after the first `outer_axes`. Threads share the rounds of the outermost loops if
  /// `parallel`. New stages get names that are not among `taken`. If `rows_at_once` is not 0, `row_loop`
  /// becomes the name of a loop over the outer axes that takes so many rows a round.
  [[nodiscard]] Schedule schedule(size_t outer_axes, int rows_at_once, bool parallel,
                                  const std::set<std::string>& taken, std::string& row_loop) const;

 private:
  struct NamedLoop {
    std::string name;
    int64_t extent;
  };

  /// The last axis of `axes` that has more than one round, and those before it that form one run with it.
  [[nodiscard]] std::vector<Axis> vector_run(const std::vector<Axis>& axes, size_t first) const;
  [[nodiscard]] std::optional<size_t> tiled_axis() const;
  [[nodiscard]] Schedule across_results(size_t outer_axes, std::vector<NamedLoop>& loops,
                                        const std::string& helper) const;
  [[nodiscard]] Schedule along_reduction(const std::string& helper) const;
  [[nodiscard]] Schedule share(const std::vector<NamedLoop>& loops, std::string& innermost) const;

  const Stage& stage_;
  Target target_;
  AccessPattern pattern_;
  int lanes_;
  bool vectorizes_reduction_ = false;
};

}  // namespace weft
