// Races the script operators against plain C++ at -O3 -march=native, on one thread.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cmath>

#include "race.h"
#include "script_cases.h"
#include "weft/generators/jit.h"
#include "weft/runtime/fail.h"

namespace weft::bench {
namespace {

Buffers outputs_for(const Operator& op) {
  Buffers outputs;
  for (const Tensor& output : op.outputs()) outputs.emplace_back(output.type());
  return outputs;
}

void require_agreement(const Buffer& ours, const Buffer& theirs) {
  visit_dtype(ours.dtype(), [&]<class T>(T) {
    for (size_t i = 0; i < ours.size(); ++i) {
      const auto a = static_cast<double>(ours.values<T>()[i]);
      const auto b = static_cast<double>(theirs.values<T>()[i]);
      const double tolerance = std::is_floating_point_v<T> ? 1e-5 * std::max(1.0, std::abs(b)) : 0;
      if (!(std::abs(a - b) <= tolerance))
        fail("wrong result: element {} is {}, and plain C++ has {}", i, a, b);
    }
  });
}

void race(benchmark::State& state, const ScriptCase& script) {
  const Kernel kernel = jit(script.op, Target::host().with_threads(1));
  const Buffers outputs = outputs_for(script.op);
  const Buffers expected = outputs_for(script.op);
  std::vector<void*> pointers;
  for (const Buffer& buffer : script.inputs) pointers.push_back(buffer.data());
  for (const Buffer& buffer : outputs) pointers.push_back(buffer.data());
  Context context(1);
  const Burst ours([&] { context.run(kernel.function(), pointers.data(), nullptr); }, 1);
  const Burst peer([&] { script.plain(script.inputs, expected); }, 1);
  for (size_t i = 0; i < outputs.size(); ++i) require_agreement(outputs[i], expected[i]);

  std::vector<double> times;
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    times.push_back(ours.time());
    state.SetIterationTime(times.back());
    ratios.push_back(peer.time() / times.back());
  }
  state.counters = {{"us", quantile(times, 0.5) * 1e6},
                    {"ratio", quantile(ratios, 0.5)},
                    {"spread", quantile(ratios, 0.75) - quantile(ratios, 0.25)}};
}

class Table : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override {
    PrintBasicContext(&GetErrorStream(), context);
    fmt::print(
        "ratio: plain C++'s time over ours, the median of paired bursts; spread: its interquartile range\n");
    fmt::print("{:<38}{:>12}{:>8}{:>8}\n", "operator", "median us", "ratio", "spread");
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      fmt::print("{:<38}{:>12.1f}{:>8.2f}{:>8.2f}\n", run.run_name.function_name, run.counters.at("us").value,
                 run.counters.at("ratio").value, run.counters.at("spread").value);
      std::fflush(stdout);
    }
  }
};

int run(int argc, char** argv) {
  int anchors = 8732;
  int rounds = 15;
  std::string filter = ".";
  CLI::App app("Times the script operators beside plain C++.");
  app.footer("Example: library_bench --anchors 87320 --filter transform_loc");
  app.add_option("--anchors", anchors, "Boxes in an image; SSD300 has 8732")
      ->check(CLI::Range(400, 1'000'000));
  app.add_option("--rounds", rounds, "Bursts for each side")->check(CLI::PositiveNumber);
  app.add_option("--filter", filter, "A regular expression for the rows to run");
  CLI11_PARSE(app, argc, argv);

  int count = 1;
  benchmark::Initialize(&count, argv);
  benchmark::AddCustomContext("target", fmt::format("{}, 1 thread, warm caches", Target::host().name()));
  const std::vector<ScriptCase> cases = script_cases(anchors);
  for (const ScriptCase& script : cases) {
    benchmark::RegisterBenchmark(script.name.c_str(), race, script)->Iterations(rounds)->UseManualTime();
  }
  Table table;
  try {
    return benchmark::RunSpecifiedBenchmarks(&table, filter) > 0 ? 0 : 1;
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) { return weft::bench::run(argc, argv); }
