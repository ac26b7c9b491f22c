// Guesses trip counts from sizes, from the middles of outer loops, and from the tensors that a loop walks.

#include "analysis/trip_counts.h"

#include <algorithm>

#include "analysis/loop_space.h"
#include "dependences/accumulations.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

constexpr double unknown_trips = 16;

class Counter {
 public:
  /// Gives the trips of `statement`, which are 1 unless it is a loop.
  double enter(const Stmt& statement) {
    double trips = statement.as<stmt::Repeat>() != nullptr ? unknown_trips : 1;
    if (const auto* loop = statement.as<stmt::For>()) {
      trips = trips_of(*loop);
      middles_[loop->counter] = ir::integer(static_cast<int64_t>(trips / 2));
    } else if (const auto* let = statement.as<stmt::Let>(); let != nullptr && let->value->is_index) {
      middles_[let->variable] = ir::substitute(let->value, middles_);
    }
    runs_ *= trips;
    return trips;
  }

  [[nodiscard]] double runs() const { return runs_; }

 private:
  [[nodiscard]] double trips_of(const stmt::For& loop) const {
    const Expr extent = with_likely_sizes(scripts::without_checks(ir::substitute(loop.extent, middles_)));
    if (!ir::contains(extent,
                      [](const Expr& node) { return node->op == Op::variable || node->op == Op::load; }))
      return std::max(static_cast<double>(evaluate(extent)->integer), 1.0);
    // Loops between offsets, as over the rows of a sparse matrix, walk a tensor once between them all.
    double trips = unknown_trips;
    scripts::for_each_load(loop.body, [&](const Expr& load, const scripts::Path& /*path*/) {
      for (size_t axis = 0; axis < load->args.size() && !loop.begin->is_index; ++axis) {
        const std::optional<int64_t> length = load->tensor.dim(axis).as_integer();
        if (length && ir::same(scripts::without_checks(load->args[axis]), loop.counter) &&
            static_cast<double>(*length) >= runs_)
          trips = static_cast<double>(*length) / runs_;
      }
    });
    return std::clamp(static_cast<double>(Facts().range(extent).high), 1.0, trips);
  }

  ir::Substitution middles_;
  double runs_ = 1;
};

Counter at_end_of(const scripts::Path& path) {
  Counter counter;
  for (const scripts::Enclosure& around : path) counter.enter(around.statement);
  return counter;
}

}  // namespace

double likely_trips(const Stmt& loop, const scripts::Path& path) { return at_end_of(path).enter(loop); }

double likely_runs(const scripts::Path& path) { return at_end_of(path).runs(); }

}  // namespace weft
