// `weft bench`: times a model or an operator, and profiles its kernels.

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "flags/subject.h"
#include "weft/graph/compile.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"
#include "weft/runtime/timing.h"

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

std::vector<step::Call> calls_of(const Program& program) {
  std::vector<step::Call> calls;
  for (const Step& each : program.steps) {
    if (const auto* call = std::get_if<step::Call>(&each)) calls.push_back(*call);
  }
  return calls;
}

// Each call's median, with caches as they are in the network.
Json profile_of(const Program& program, const std::vector<std::vector<CallTime>>& runs) {
  const std::vector<step::Call> calls = calls_of(program);
  std::vector<double> medians;
  double total = 0;
  for (size_t i = 0; i < calls.size(); ++i) {
    std::vector<double> times;
    times.reserve(runs.size());
    for (const std::vector<CallTime>& run : runs) times.push_back(run[i].duration);
    total += medians.emplace_back(std::max(median(times), shortest_call_seconds));
  }
  Json rows = Json::array();
  for (size_t i = 0; i < calls.size(); ++i) {
    rows.push_back({{"kernel", program.kernels[calls[i].kernel].name},
                    {"nodes", calls[i].name},
                    {"types", calls[i].signature},
                    {"ms", medians[i] * 1e3},
                    {"share", medians[i] / total},
                    {"gflops", calls[i].flops / medians[i] / 1e9},
                    {"bytes", calls[i].bytes}});
  }
  return rows;
}

// In the Trace Event format, whose unit is the microsecond.
Json trace_of(const Program& program, const std::vector<CallTime>& run) {
  const std::vector<step::Call> calls = calls_of(program);
  Json events = Json::array();
  for (size_t i = 0; i < calls.size(); ++i) {
    events.push_back({{"name", program.kernels[calls[i].kernel].name},
                      {"cat", "kernel"},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", run[i].start * 1e6},
                      {"dur", run[i].duration * 1e6},
                      {"args", {{"nodes", calls[i].name}, {"types", calls[i].signature}}}});
  }
  return {{"traceEvents", events}, {"displayTimeUnit", "ms"}};
}

void print_report(const Json& report) {
  const auto number = [](const Json& object, const char* key) { return object[key].get<double>(); };
  const auto text = [](const Json& object, const char* key) { return object[key].get<std::string>(); };
  if (report.contains("kernels")) {
    std::cout << fmt::format("{:>8} {:>6} {:>8} {:>10}  {}\n", "ms", "share", "GFLOP/s", "bytes",
                             "kernel, types and nodes");
    for (const Json& row : report["kernels"]) {
      std::cout << fmt::format("{:8.3f} {:5.1f}% {:8.1f} {:10}  {}  {}  # {}\n", number(row, "ms"),
                               100 * number(row, "share"), number(row, "gflops"), row["bytes"].get<size_t>(),
                               text(row, "kernel"), text(row, "types"), text(row, "nodes"));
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
      const Subject source = subject.load(settings, Missing::made_up);
      inputs = values_of(source.arguments);
      model = compile(source.graph, settings.options);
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
    if (profile) {
      std::vector<std::vector<CallTime>> profiled(std::min(count, most_runs));
      std::ranges::generate(profiled, [&] { return workspace.profile(inputs); });
      report["kernels"] = profile_of(program, profiled);
    }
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
      {"--profile", "", "Give each kernel's time, share, GFLOP/s and bytes", &state->profile},
      {"--trace", "FILE", "Write one run as a trace that Perfetto opens", &state->trace_file}};
  return {"bench", "Time a model or an operator after warming up",
          "weft bench model.onnx --threads 1 --profile",
          state->subject.flags() + own + state->compiling.flags(), [state] { return state->run(); }};
}

}  // namespace weft::cli
