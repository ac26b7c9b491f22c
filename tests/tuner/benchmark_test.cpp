// Schedules that are registered with Google Benchmark become cases with the right rates.

#include "support/checks.h"
#include "weft/dsl/compute.h"
#include "weft/tuner/google_benchmark.h"

namespace weft::test {
namespace {

class Collector : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& reported) override { runs.push_back(reported.at(0)); }

  std::vector<Run> runs;
};

TEST(GoogleBenchmark, HasACaseForEachScheduleWithItsRates) {
  const Tensor x = input("x", f32, {"n"});
  const Axis i("i", "n");
  const Operator op("square", x, compute("y", i, x(i) * x(i)));
  register_benchmarks(
      op, {Buffer(f32, {1000})},
      {{"vectors", Schedule().vectorize("y", "i", 8)}, {"typo", Schedule().unroll("y", "j")}});
  Collector collector;
  ASSERT_EQ(benchmark::RunSpecifiedBenchmarks(&collector), 2);

  const auto& run = collector.runs.at(0);
  EXPECT_EQ(run.run_name.function_name, "square/vectors");
  // One product for every four bytes read and four written.
  EXPECT_NEAR(run.counters.at("bytes_per_second") / run.counters.at("FLOP/s"), 8, 1e-6);
  EXPECT_TRUE(collector.runs.at(1).counters.empty());
}

}  // namespace
}  // namespace weft::test
