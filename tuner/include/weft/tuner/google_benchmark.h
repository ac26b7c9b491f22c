#pragma once
// For tuning by hand. A program that includes this links Google Benchmark itself.

#include <benchmark/benchmark.h>

#include "weft/dsl/arguments.h"
#include "weft/dsl/compose.h"
#include "weft/tuner/tuner.h"

namespace weft {

/// Registers the case "operator/name" for each schedule, with FLOP/s and bytes/s. A schedule that is refused
/// shows as an error of its case.
inline void register_benchmarks(const Operator& op, const std::vector<Buffer>& inputs,
                                const std::vector<std::pair<std::string, Schedule>>& schedules,
                                const Target& target = Target::host()) {
  const Binding binding = bind_inputs(op, inputs);
  ir::Substitution sizes;
  for (size_t i = 0; i < binding.sizes.size(); ++i) sizes.emplace(Dim(op.sizes()[i]), Dim(binding.sizes[i]));
  const Workload work = workload_of(with_sizes(op, sizes));

  const auto measure = [=](benchmark::State& state, const Schedule& schedule) {
    try {
      const Kernel kernel = jit(op, schedule, target);
      const std::vector<Buffer> outputs(binding.outputs.begin(), binding.outputs.end());
      std::vector<void*> buffers;
      for (const Buffer& buffer : inputs) buffers.push_back(buffer.data());
      for (const Buffer& buffer : outputs) buffers.push_back(buffer.data());
      Context context(target.threads);
      context.run(kernel.function(), buffers.data(), binding.sizes.data());
      while (state.KeepRunning()) context.run(kernel.function(), buffers.data(), binding.sizes.data());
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
