// `weft bench`: times a model or an operator, and profiles its kernels.

#include <algorithm>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "flags/subject.h"
#include "weft/graph/compile.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"
#include "weft/runtime/timing.h"
#include "weft/tuner/limits.h"

namespace weft::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr double warm_up_seconds = 0.2;
constexpr double timing_seconds = 1;
constexpr int fewest_runs = 10;
constexpr int most_runs = 10000;
// Floors for times that are divided by, since the clock may measure 0.
constexpr double shortest_call_seconds = 1e-9;
constexpr double shortest_run_seconds = 1e-6;

double seconds_of(const std::function<void()>& work) {
  const Stopwatch watch;
  work();
  return watch.seconds();
}

// A model's names need not be valid UTF-8.
std::string text_of(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// What the calls of one step took.
struct StepTimes {
  std::vector<double> seconds;  ///< For each run.
  size_t calls = 0;             ///< In the last.
};

// For each step that is taken, the median of all its calls in a run, with caches as they are in the network.
Json profile_of(const Program& program, int runs, const std::function<std::vector<CallTime>()>& run) {
  std::map<size_t, StepTimes> steps;
  for (int i = 0; i < runs; ++i) {
    for (auto& each : steps) each.second.calls = 0;
    for (const CallTime& time : run()) {
      StepTimes& times = steps[time.step];
      times.seconds.resize(runs);
      times.seconds[i] += time.duration;
      ++times.calls;
    }
  }
  const auto seconds_in = [](const StepTimes& times) {
    return std::max(median(times.seconds), shortest_call_seconds);
  };
  double total = 0;
  for (const auto& each : steps) total += seconds_in(each.second);
  const double peak = tuner::measure_peak(program.target);
  tuner::ReadTimer reads(program.target);
  Json rows = Json::array();
  for (const auto& [position, times] : steps) {
    const auto& call = std::get<step::Call>(program.steps[position]);
    const double seconds = seconds_in(times);
    const double computing = call.flops / peak, reading = reads.seconds_for(call.bytes);
    rows.push_back({{"kernel", program.kernels[call.kernel].name},
                    {"nodes", call.name},
                    {"types", call.signature},
                    {"calls", times.calls},
                    {"ms", seconds * 1e3},
                    {"share", seconds / total},
                    {"gflops", call.flops * static_cast<double>(times.calls) / seconds / 1e9},
                    {"bytes", call.bytes},
                    {"limit", computing > reading ? "compute" : "memory"},
                    {"of_limit", std::max(computing, reading) * static_cast<double>(times.calls) / seconds}});
  }
  return rows;
}

// In the Trace Event format, whose unit is the microsecond.
Json trace_of(const Program& program, const std::vector<CallTime>& run) {
  Json events = Json::array();
  for (const CallTime& time : run) {
    const auto& call = std::get<step::Call>(program.steps[time.step]);
    events.push_back({{"name", program.kernels[call.kernel].name},
                      {"cat", "kernel"},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", time.start * 1e6},
                      {"dur", time.duration * 1e6},
                      {"args", {{"nodes", call.name}, {"types", call.signature}}}});
  }
  return {{"traceEvents", events}, {"displayTimeUnit", "ms"}};
}

void print_report(const Json& report) {
  const auto number = [](const Json& object, const char* key) { return object[key].get<double>(); };
  const auto text = [](const Json& object, const char* key) { return object[key].get<std::string>(); };
  if (report.contains("kernels")) {
    std::cout << fmt::format("{:>8} {:>6} {:>8} {:>10}  {:<12}  {}\n", "ms", "share", "GFLOP/s", "bytes",
                             "of its limit", "kernel, types and nodes");
    for (const Json& row : report["kernels"]) {
      const auto calls = row["calls"].get<size_t>();
      std::cout << fmt::format("{:8.3f} {:5.1f}% {:8.1f} {:10}  {:3.0f}% {:<7}  {}{}  {}  # {}\n",
                               number(row, "ms"), 100 * number(row, "share"), number(row, "gflops"),
                               row["bytes"].get<size_t>(), 100 * number(row, "of_limit"), text(row, "limit"),
                               text(row, "kernel"), calls == 1 ? "" : fmt::format(" x{}", calls),
                               text(row, "types"), text(row, "nodes"));
    }
  }
  const int threads = report["threads"].get<int>();
  std::cout << fmt::format(
      "median {:.3f} ms, min {:.3f} ms over {} runs on {} thread{} ({}); compiled in {:.2f} s\n",
      number(report, "median_ms"), number(report, "min_ms"), report["runs"].get<int>(), threads,
      threads == 1 ? "" : "s", text(report, "target"), number(report, "compile_s"));
}

struct Bench {
  SubjectFlags subject;
  CompileFlags compiling;
  std::optional<int> runs;
  bool json = false, profile = false;
  std::string trace_file;

  [[nodiscard]] int run() const {
    Settings settings = compiling.settings();
    std::optional<CompiledModel> model;
    std::vector<Buffer> inputs;
    const double compile_seconds = seconds_of([&] {
      Subject source = subject.load(settings, Missing::made_up);
      inputs = values_of(source.arguments);
      model = compile(std::move(source.graph), settings.options);
    });

    Workspace workspace(*model);
    const auto time_a_run = [&] { return seconds_of([&] { workspace.run(inputs); }); };
    double latest = time_a_run();
    for (double spent = 0; spent < warm_up_seconds; spent += latest)
      latest = std::max(time_a_run(), shortest_run_seconds);
    const int count =
        runs.value_or(std::clamp(static_cast<int>(timing_seconds / latest), fewest_runs, most_runs));
    std::vector<double> times(count);
    std::ranges::generate(times, time_a_run);

    const Program& program = model->program();
    Json report = {{"median_ms", median(times) * 1e3},
                   {"min_ms", std::ranges::min(times) * 1e3},
                   {"compile_s", compile_seconds},
                   {"runs", count},
                   {"threads", program.target.threads},
                   {"target", program.target.name()},
                   {"activation_bytes", program.arena_bytes},
                   {"live_bytes", program.live_bytes}};
    if (profile)
      report["kernels"] =
          profile_of(program, std::min(count, most_runs), [&] { return workspace.profile(inputs); });
    if (!trace_file.empty()) write_file(trace_file, text_of(trace_of(program, workspace.profile(inputs))));
    if (json) {
      std::cout << text_of(report);
    } else {
      print_report(report);
    }
    return 0;
  }
};

}  // namespace

Command bench_command() {
  const auto state = std::make_shared<Bench>();
  const Flags own = {
      state->subject.schedule_flag(),
      Flag{"--runs", "N", "Runs to time; about a second's worth by default", &state->runs}.within(1),
      {"--json", "", "Print one JSON object", &state->json},
      {"--profile", "", "Give each kernel's time, GFLOP/s, bytes and share of its limit", &state->profile},
      {"--trace", "FILE", "Write one run as a trace that Perfetto opens", &state->trace_file}};
  return {"bench", "Time a model or an operator after warming up",
          "weft bench model.onnx --threads 1 --profile",
          state->subject.flags() + own + state->compiling.flags(), [state] { return state->run(); }};
}

}  // namespace weft::cli
