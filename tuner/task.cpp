// Runs one operator's trials: compiles each candidate, checks its results and races it against the best.

#include "task.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "child.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/difference.h"
#include "weft/runtime/fail.h"

namespace weft::tuner {
namespace {

// Wide enough for a reordered sum and for Winograd.
constexpr Tolerance tolerance = {.relative = 1e-4, .of_largest = 1e-4};
constexpr size_t similar_plans_tried = 3;

// The knobs of the operator's plan. A plan with none, such as a schedule by hand, has the planner's plans for
// rivals.
std::function<Plan(Knobs&)> space_of(const Operator& op, const CompileOptions& options, bool has_knobs) {
  return [op, &options, has_knobs](Knobs& knobs) {
    return has_knobs ? options.recipes.plan(op, options.target, knobs)
                     : RecipeBook().plan(op.with_constant_inputs({}), options.target, knobs);
  };
}

std::string verdict(Outcome outcome, const Race& race = {}, const std::string& detail = "") {
  return fmt::format("{} {} {} {}", static_cast<int>(outcome), race.seconds, race.ratio, detail);
}

}  // namespace

Task::Task(Operator logical, Sample sample, double flops, const TuningOptions& options, Compiler& compiler,
           const TuningDatabase& database)
    : logical_(std::move(logical)),
      sample_(std::move(sample)),
      options_(options),
      compiler_(compiler),
      blank_{.key = tuning_key(logical_, options.compile.target),
             .operator_name = logical_.name(),
             .target = tuning_target(options.compile.target),
             .threads = options.compile.target.threads,
             .flops = flops},
      best_plan_(options.compile.recipes.plan(logical_, options.compile.target, default_knobs_)),
      search_(space_of(logical_, options.compile, has_knobs()), options.strategy,
              options.seed + static_cast<unsigned>(std::hash<std::string>()(blank_.key))) {
  search_.exclude(best_plan_);
  if (has_knobs()) search_.learn(default_knobs_.values(), 1);
  if (!has_knobs()) search_.suggest({});
  recall(database);
}

void Task::recall(const TuningDatabase& database) {
  std::map<std::string, double> similar;
  for (const TuningRecord& record : database.records()) {
    if (record.key == blank_.key) {
      // What was withdrawn may have lost to noise, so it may be tried again.
      if (!database.is_withdrawn(record)) search_.learn(record.knobs, record.speedup);
    } else if (record.outcome == Outcome::won && record.operator_name == blank_.operator_name &&
               record.target == blank_.target) {
      similar[record.key] = std::abs(std::log((record.flops + 1) / (blank_.flops + 1)));
    }
  }
  std::vector<std::pair<std::string, double>> nearest(similar.begin(), similar.end());
  std::ranges::stable_sort(nearest, {}, [](const auto& entry) { return entry.second; });
  nearest.resize(std::min(nearest.size(), similar_plans_tried));
  for (const auto& [key, distance] : nearest) {
    if (const std::optional<TuningRecord> record = database.best(key)) search_.suggest(record->knobs);
  }

  const std::optional<TuningRecord> best = database.best(blank_.key);
  if (!best) return;
  // Even if its plan is gone, a new winner has to outrank this record.
  best_speedup_ = best->speedup;
  Knobs knobs;
  best_plan_ = with_tuning(options_.compile.recipes, TuningDatabase({*best}))
                   .plan(logical_, options_.compile.target, knobs);
}

Program Task::lower_with(const Plan& plan) const {
  CompileOptions options = options_.compile;
  options.recipes = options.recipes.with_first_choice([&](const Operator& op, const Target& target, Knobs&) {
    return tuning_key(op, target) == blank_.key ? std::optional(plan) : std::nullopt;
  });
  return lower(sample_.graph, options);
}

std::string Task::try_in_this_process(const Plan& plan) const {
  try {
    const CompiledModel model = compiler_.compile(lower_with(plan));
    const std::vector<Buffer> outputs = model(sample_.inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (const auto differs = difference(outputs[i], (*expected_)[i], tolerance))
        return verdict(Outcome::wrong, {}, *differs);
    }
    const Race result = race(*best_model_, model, sample_.inputs, sample_.cold_weights);
    return verdict(result.is_clear_win ? Outcome::won : Outcome::lost, result);
  } catch (const Error& error) {
    return verdict(Outcome::refused, {}, error.what());
  } catch (const std::exception& error) {
    return verdict(Outcome::crashed, {}, error.what());
  }
}

// Compiles the best plan and works out the expected results. Returns whether there was time for that.
bool Task::prepare_trials(double seconds) {
  const Stopwatch watch;
  if (!best_model_) best_model_ = compiler_.compile_within(lower_with(best_plan_), seconds);
  if (best_model_ && !expected_) {
    // From the definition itself, so that a fault which all of a recipe's plans share shows too.
    CompileOptions plain = options_.compile;
    plain.recipes = {};
    if (const auto model = compiler_.compile_within(lower(sample_.graph, plain), seconds - watch.seconds()))
      expected_ = (*model)(sample_.inputs);
  }
  return best_model_ && expected_;
}

std::optional<TuningRecord> Task::run_trial(double seconds_left) {
  const Stopwatch watch;
  const std::optional<Candidate> candidate = search_.next();
  is_exhausted_ = !candidate || !prepare_trials(seconds_left);
  if (!candidate || is_exhausted_) return std::nullopt;

  const double limit = std::min(options_.trial_timeout, seconds_left - watch.seconds());
  const ChildResult child = run_in_child([&] { return try_in_this_process(candidate->plan); }, limit);
  if (child.end == ChildResult::End::stopped && limit < options_.trial_timeout) return std::nullopt;

  TuningRecord record = blank_;
  record.knobs = candidate->knobs;
  if (child.end == ChildResult::End::returned) {
    std::istringstream words(child.text);
    int outcome = 0;
    double ratio = 0;
    words >> outcome >> record.seconds >> ratio >> std::ws;
    std::getline(words, record.detail, '\0');
    record.outcome = static_cast<Outcome>(outcome);
    record.speedup = best_speedup_ * ratio;
  } else {
    record.outcome = child.end == ChildResult::End::died ? Outcome::crashed : Outcome::timed_out;
    record.detail = child.text;
  }
  search_.learn(record.knobs, record.speedup);
  if (record.outcome == Outcome::won) {
    // A schedule means the same to every later release, but holds only for the operator itself.
    if (!has_knobs() || (!options_.compile.recipes.has(logical_.kind()) &&
                         to_string(candidate->plan.op) == to_string(logical_)))
      record.schedule = candidate->plan.schedule;
    best_plan_ = candidate->plan;
    best_speedup_ = record.speedup;
    best_model_.reset();
  }
  return record;
}

}  // namespace weft::tuner
