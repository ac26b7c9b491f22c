// Races Weft's kernels against oneDNN's and against the core's peak.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <random>

#include "fma_peak.h"
#include "onednn.h"
#include "problems.h"
#include "weft/generators/jit.h"
#include "weft/runtime/fail.h"
#include "weft/schedules/recipe.h"

namespace weft::bench {
namespace {

using KnobValues = std::map<std::string, int>;

struct Settings {
  Target target;
  int rounds = 15;
  bool show_knobs = false;
};

/// A row of the report. Its ratio counts toward each of `means`.
struct Entry {
  std::string name;
  Problem problem;
  KnobValues knobs;
  std::vector<std::string> means;
  std::optional<double> ratio;
  bool failed = false;
};

std::vector<Buffer> random_inputs(const Operator& op) {
  std::mt19937 random(1);
  std::vector<Buffer> inputs;
  for (const Tensor& input : op.inputs()) {
    for (float& value : inputs.emplace_back(input.type()).values<float>()) {
      value = std::uniform_real_distribution<float>(-1, 1)(random);
    }
  }
  return inputs;
}

/// Weights are packed here. Packing the first input, if the plan asks for it, is part of the work.
Work prepare(const Plan& plan, const Target& target, std::vector<Buffer> inputs, const Buffer& output) {
  std::vector<std::pair<Kernel, std::vector<Buffer>>> calls;
  for (const auto& [position, packer] : plan.packers) {
    const Kernel pack = jit(packer, target);
    const Buffer packed = pack({inputs[position]})[0];
    if (position == 0) calls.push_back({pack, {inputs[position], packed}});
    inputs[position] = packed;
  }
  inputs.push_back(output);
  calls.emplace_back(jit(plan.op, plan.schedule, target), inputs);
  return [calls, context = std::make_shared<Context>(target.threads),
          pointers = std::vector<void*>()]() mutable {
    for (const auto& [kernel, buffers] : calls) {
      pointers.clear();
      for (const Buffer& buffer : buffers) pointers.push_back(buffer.data());
      context->run(kernel.function(), pointers.data(), nullptr);
    }
  };
}

void require_agreement(std::span<const float> ours, std::span<const float> theirs) {
  float largest = 0;
  for (const float value : theirs) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < ours.size(); ++i) {
    if (!(std::abs(ours[i] - theirs[i]) <= 1e-4F * largest)) {
      fail("wrong result: element {} is {}, and oneDNN's is {}", i, ours[i], theirs[i]);
    }
  }
}

double race(benchmark::State& state, const Entry& entry, const Settings& settings) {
  const Problem& problem = entry.problem;
  const int threads = settings.target.threads;
  const std::vector<Buffer> inputs = random_inputs(problem.op);
  const Buffer output(problem.op.outputs()[0].type());
  const Buffer expected(output.type());
  Knobs knobs(entry.knobs);
  const Plan plan = RecipeBook::builtin().plan(problem.op, settings.target, knobs);
  const Burst ours(prepare(plan, settings.target, inputs, output), threads);
  const Burst peer(problem.peer(inputs, expected, threads), threads);
  require_agreement(output.values<float>(), expected.values<float>());
  const FmaLoop fma = fma_peak();
  const Burst peak(fma.work, 1);

  std::vector<double> rates;
  std::vector<double> ratios;
  std::vector<double> shares;
  while (state.KeepRunning()) {
    const double seconds = ours.time();
    state.SetIterationTime(seconds);
    rates.push_back(problem.flops / seconds);
    ratios.push_back(peer.time() / seconds);
    shares.push_back(rates.back() / (threads * fma.flops / peak.time()));
  }
  state.counters = {{"GFLOP/s", std::round(quantile(rates, 0.5) / 1e9)},
                    {"of_peak", quantile(shares, 0.5)},
                    {"ratio", quantile(ratios, 0.5)},
                    {"spread", quantile(ratios, 0.75) - quantile(ratios, 0.25)}};
  std::string label;
  for (const Knobs::Knob& knob : knobs.declared()) label += fmt::format(" {}={}", knob.name, knob.value);
  if (settings.show_knobs) state.SetLabel(label);
  return quantile(ratios, 0.5);
}

/// Google Benchmark's own table would print a ratio of 0.97 as "970m".
class Table : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override {
    PrintBasicContext(&GetErrorStream(), context);
    fmt::print(
        "ratio: oneDNN's time over ours, the median of paired bursts; spread: its interquartile range\n");
    fmt::print("{:<32}{:>10}{:>9}{:>9}{:>7}{:>8}\n", "kernel", "mean ms", "GFLOP/s", "of peak", "ratio",
               "spread");
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.counters.empty()) continue;
      const auto counter = [&](const char* name) { return run.counters.at(name).value; };
      fmt::print("{:<32}{:>10.3f}{:>9.0f}{:>8.0f}%{:>7.2f}{:>8.2f}{}\n", run.run_name.function_name,
                 run.GetAdjustedRealTime(), counter("GFLOP/s"), 100 * counter("of_peak"), counter("ratio"),
                 counter("spread"), run.report_label);
      std::fflush(stdout);
    }
  }
};

bool uses_winograd(const Problem& problem, const KnobValues& given, const Target& target) {
  if (given.contains("winograd")) return given.at("winograd") != 0;
  Knobs knobs;
  static_cast<void>(RecipeBook::builtin().plan(problem.op, target, knobs));
  return std::ranges::any_of(knobs.declared(),
                             [](const auto& knob) { return knob.name == "winograd" && knob.value != 0; });
}

std::vector<Entry> list_entries(const KnobValues& knobs, const Target& target) {
  const std::string direct = "convolution, direct";
  const std::string planned = "convolution, default plan";
  std::vector<Entry> entries;
  for (const Problem& problem : read_problems(WEFT_BENCH_SHAPES)) {
    if (problem.family != "conv") {
      entries.push_back({problem.family + "/" + problem.name, problem, knobs, {problem.family}});
    } else if (uses_winograd(problem, knobs, target)) {
      entries.push_back({"direct/" + problem.name, problem, knobs, {direct}});
      entries.back().knobs["winograd"] = 0;
      entries.push_back({"winograd/" + problem.name, problem, knobs, {planned}});
    } else {
      entries.push_back({"direct/" + problem.name, problem, knobs, {direct, planned}});
    }
  }
  return entries;
}

void print_means(const std::vector<Entry>& entries) {
  std::map<std::string, std::vector<double>> ratios;
  for (const Entry& entry : entries) {
    if (!entry.ratio) continue;
    for (const std::string& mean : entry.means) ratios[mean].push_back(*entry.ratio);
  }
  for (const auto& [name, values] : ratios) {
    double logs = 0;
    for (const double value : values) logs += std::log(value);
    fmt::print("geometric mean of {:>2}, {:<27}{:.2f}  (lowest {:.2f})\n", values.size(), name + ":",
               std::exp(logs / static_cast<double>(values.size())), std::ranges::min(values));
  }
}

int run(int argc, char** argv) {
  Settings settings;
  int threads = 1;
  std::string filter;
  KnobValues knobs;
  CLI::App app("Times GEMM and convolution beside oneDNN. Google Benchmark's flags work too.");
  app.footer("Example: kernels_bench --filter 'direct/resnet_.*3x3' --show-knobs --knobs winograd=0");
  app.add_option("--threads", threads, "Threads for both sides")->check(CLI::PositiveNumber);
  app.add_option("--rounds", settings.rounds, "Bursts for each side")->check(CLI::PositiveNumber);
  app.add_option("--filter", filter, "A regular expression for the rows to run");
  app.add_flag("--show-knobs", settings.show_knobs, "Print each plan's knobs");
  const auto set_knobs = [&](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const size_t equals = text.find('=');
      if (equals == std::string::npos ||
          !CLI::detail::lexical_cast(text.substr(equals + 1), knobs[text.substr(0, equals)])) {
        throw CLI::ValidationError("--knobs", "'" + text + "' is not NAME=INTEGER");
      }
    }
  };
  app.add_option_function<std::vector<std::string>>("--knobs", set_knobs,
                                                    "NAME=VALUE,... in place of the defaults")
      ->delimiter(',');
  app.allow_extras();
  CLI11_PARSE(app, argc, argv);
  std::vector<std::string> others = app.remaining();
  std::vector<char*> arguments{argv[0]};
  for (std::string& other : others) arguments.push_back(other.data());
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  settings.target = Target::host().with_threads(threads);
  benchmark::AddCustomContext("oneDNN", onednn::version());
  benchmark::AddCustomContext("target",
                              fmt::format("{}, {} thread(s), warm caches", settings.target.name(), threads));
  std::vector<Entry> entries = list_entries(knobs, settings.target);
  for (Entry& entry : entries) {
    const auto measure = [&](benchmark::State& state) {
      try {
        entry.ratio = race(state, entry, settings);
      } catch (const Error& error) {
        entry.failed = true;
        fmt::print("{:<32}{}\n", entry.name, error.what());
        state.SkipWithError(error.what());
      }
    };
    benchmark::RegisterBenchmark(entry.name.c_str(), measure)
        ->Iterations(settings.rounds)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  }
  Table table;
  benchmark::RunSpecifiedBenchmarks(&table,
                                    app.count("--filter") > 0 ? filter : benchmark::GetBenchmarkFilter());
  print_means(entries);
  return std::ranges::any_of(entries, &Entry::failed) ? 1 : 0;
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) { return weft::bench::run(argc, argv); }
