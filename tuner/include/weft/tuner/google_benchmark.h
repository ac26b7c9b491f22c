#pragma once
// Times schedules under Google Benchmark, for tuning by hand. A program that includes this links that
// library itself.

#include <benchmark/benchmark.h>

#include "weft/dsl/compose.h"
#include "weft/tuner/tuner.h"

namespace weft {

/// Registers the case "operator/name" for each schedule, with FLOP/s and bytes/s. Named sizes become those of
/// `inputs`. A schedule that is refused shows as an error of its case.
inline void register_benchmarks(const Operator& op, const std::vector<Buffer>& inputs,
                                const std::vector<std::pair<std::string, Schedule>>& schedules,
                                const Target& target = Target::host()) {
  const Operator sized = with_sizes_of(op, inputs);
  const Workload work = workload_of(sized);

  const auto measure = [=](benchmark::State& state, const Schedule& schedule) {
    try {
      const Kernel kernel = jit(sized, schedule, target);
      const std::vector<Buffer> outputs = kernel(inputs);
      std::vector<void*> buffers;
      for (const Buffer& buffer : inputs) buffers.push_back(buffer.data());
      for (const Buffer& buffer : outputs) buffers.push_back(buffer.data());
      Context context(target.threads);
      context.run(kernel.function(), buffers.data(), nullptr);
      while (state.KeepRunning()) context.run(kernel.function(), buffers.data(), nullptr);
    } catch (const Error& error) {
      return state.SkipWithError(error.what());
    }
    state.counters["FLOP/s"] = {work.flops, benchmark::Counter::kIsIterationInvariantRate};
    state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(work.bytes));
  };
  for (const auto& [name, schedule] : schedules) {
    benchmark::RegisterBenchmark((op.name() + "/" + name).c_str(), measure, schedule)->UseRealTime();
  }
}

}  // namespace weft
