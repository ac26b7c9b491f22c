#pragma once
// Compiles for a tuning run: each kernel once, and never past the time that is left.

#include <mutex>

#include "weft/graph/compile.h"

namespace weft::tuner {

/// The same loops are wanted for the whole graph, for samples, and again to confirm the winners.
class Compiler {
 public:
  /// In this process, however long that takes.
  CompiledModel compile(Program program);
  /// Nothing if the kernels take more than `seconds`. LLVM cannot be interrupted, so a child process does the
  /// work.
  std::optional<CompiledModel> compile_within(Program program, double seconds);

 private:
  std::mutex mutex_;
  std::map<std::string, Kernel> kernels_;  ///< By the text of their loops.
};

}  // namespace weft::tuner
