#pragma once
// Draws compiler settings for property tests.

#include <random>

#include "weft/graph/options.h"

namespace weft::test {

/// Any set of passes, any target that this CPU runs, and from 1 to 8 threads.
inline CompileOptions random_options(std::mt19937& random) {
  std::vector<Target> targets = {Target::host()};
  for (const char* name : {"sse4.1", "avx2", "avx512", "avx512-vnni", "neon", "neon-dot"}) {
    if (cpu_supports(Target::parse(name).instructions)) targets.push_back(Target::parse(name));
  }
  CompileOptions options = {.target = targets[random() % targets.size()]};
  options.target.threads = 1 + static_cast<int>(random() % 8);
  if (random() % 2 == 0) options.passes.level = static_cast<int>(random() % (highest_level + 1));
  for (const Pass& pass : Pipeline::builtin().passes()) {
    if (pass.name == "infer_shapes") continue;
    const auto die = random() % 6;
    if (die == 0) options.passes.disabled.push_back(pass.name);
    if (die == 1) options.passes.required.push_back(pass.name);
  }
  return options;
}

}  // namespace weft::test
