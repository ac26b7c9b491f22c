// `weft tune`: searches for faster kernels, and reports its progress and results.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "flags/subject.h"
#include "weft/runtime/timing.h"
#include "weft/tuner/tuner.h"

namespace weft::cli {
namespace {

constexpr double usual_seconds = 60;
// The budget stays positive even if loading the model used it up.
constexpr double least_seconds = 0.01;
// Where the standard error is a file, progress gets a line this often.
constexpr double seconds_between_lines = 10;

std::function<void(const TuningProgress&)> progress_printer(std::optional<double> budget) {
  return [budget, first = 0.0, next_line = 0.0](const TuningProgress& now) mutable {
    if (now.trials == 0) first = now.best_seconds;
    const std::string left =
        budget ? fmt::format("{:.0f} s left, ", std::max(*budget - now.seconds, 0.0)) : "";
    const std::string text = fmt::format("{}{} trials, best {:.4g} ms, from {:.4g}", left, now.trials,
                                         now.best_seconds * 1e3, first * 1e3);
    if (isatty(STDERR_FILENO) != 0) {
      std::cerr << "\r\x1b[K" << text;
    } else if (now.seconds >= next_line) {
      std::cerr << text << '\n';
      next_line = now.seconds + seconds_between_lines;
    }
  };
}

void print_schedules(const TuningResult& result) {
  for (const TunedKernel& kernel : result.kernels) {
    if (!kernel.winner) continue;
    std::cout << fmt::format("\n// {}\n", kernel.name);
    if (!kernel.winner->schedule) {
      std::string knobs;
      for (const auto& [name, value] : kernel.winner->knobs)
        knobs += fmt::format("{}{{\"{}\", {}}}", knobs.empty() ? "" : ", ", name, value);
      std::cout << fmt::format("// For the variant that its recipe makes of Knobs({{{}}}).\n", knobs);
    }
    std::cout << to_string(kernel.schedule) << ";\n";
  }
}

struct Tune {
  SubjectFlags subject;
  CompileFlags compiling;
  std::optional<double> seconds, timeout;
  std::optional<int> trials, seed;
  bool random = false, show_schedules = false;

  [[nodiscard]] int run() const {
    const Stopwatch watch;
    if (compiling.database().empty()) throw UsageError("give --db FILE, where the results are kept");
    TuningOptions options{.database = compiling.database(), .seconds = std::nullopt, .warn = note};
    if (seconds || !trials) options.seconds = seconds.value_or(usual_seconds);
    options.trials = trials;
    options.trial_timeout = timeout.value_or(options.trial_timeout);
    options.seed = seed.value_or(0);
    options.strategy = random ? Strategy::random : Strategy::guided;

    Settings settings = compiling.settings_for_tuning();
    options.compile = settings.options;
    const Subject source = subject.load(settings, Missing::made_up);
    if (options.seconds) options.seconds = std::max(*options.seconds - watch.seconds(), least_seconds);
    options.progress = progress_printer(options.seconds);

    const TuningResult result = tune(source.graph, values_of(source.arguments), options);
    if (isatty(STDERR_FILENO) != 0) std::cerr << "\r\x1b[K";
    std::cout << to_string(result);
    if (show_schedules || result.kernels.size() == 1) print_schedules(result);
    return 0;
  }
};

}  // namespace

Command tune_command() {
  const auto state = std::make_shared<Tune>();
  const Flags own = {
      Flag{"--seconds", "N", "Bounds the whole run, compiling included; 60 unless --trials is given",
           &state->seconds}
          .within(0.001),
      Flag{"--trials", "N", "The most candidates to try", &state->trials}.within(0),
      Flag{"--seed", "N", "Seeds the search", &state->seed}.within(0),
      Flag{"--timeout", "N", "Seconds after which a candidate is stopped; 20 by default", &state->timeout}
          .within(0.001),
      {"--random", "", "Sample knobs at random, to compare the search with", &state->random},
      {"--show-schedules", "", "Print each winning schedule as C++, as is done for a single kernel",
       &state->show_schedules}};
  return {"tune", "Search for faster kernels for a model or an operator, and keep them in a database",
          "weft tune model.onnx --db tuning.jsonl --seconds 300",
          state->subject.flags() + own + state->compiling.flags(), [state] { return state->run(); }};
}

}  // namespace weft::cli
