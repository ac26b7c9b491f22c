#pragma once
// The operators and shapes that the kernel benchmarks time.

#include <filesystem>

#include "race.h"
#include "weft/dsl/operator.h"

namespace weft::bench {

/// One shape of one operator.
struct Problem {
  std::string family;  ///< Such as "gemm" or "conv".
  std::string name;
  Operator op;
  double flops = 0;  ///< Of the direct method.
  /// Writes the peer's result to `output`, and gives the work of computing it again.
  std::function<Work(const std::vector<Buffer>& inputs, const Buffer& output, int threads)> peer;
};

/// The shapes listed in `folder`.
std::vector<Problem> read_problems(const std::filesystem::path& folder);

}  // namespace weft::bench
