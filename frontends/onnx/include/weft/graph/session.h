#pragma once
// Runs an ONNX model on inputs whose shapes may change.

#include "weft/graph/compile.h"
#include "weft/graph/onnx.h"

namespace weft {

/// A model that is compiled on first use, for all the sizes that it leaves open. Inputs that this cannot
/// serve get a compilation of their own, which shares the weights. It keeps the last two, and up to 32 while
/// the weights that they do not share total 256 MB. Copies share what was compiled, and any number of threads
/// may use them.
class Session {
 public:
  explicit Session(OnnxModel model, CompileOptions options = {});

  /// Its inputs are those of `OnnxModel::bind`.
  [[nodiscard]] CompiledModel compiled_for(const std::vector<Argument>& arguments) const;

  /// One run, in a workspace that is kept for a later one. The outputs are the caller's own.
  std::vector<Buffer> operator()(const std::vector<Argument>& arguments) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace weft
