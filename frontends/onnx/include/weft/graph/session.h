#pragma once
// Runs an ONNX model on inputs whose shapes may change.

#include "weft/graph/compile.h"
#include "weft/graph/onnx.h"

namespace weft {

/// A model that is compiled for each set of input shapes on first use. It keeps the last two, and up to 32
/// while their weights total 256 MB. Copies share what was compiled, and any number of threads may use them.
class Session {
 public:
  explicit Session(OnnxModel model, CompileOptions options = {});

  /// Its inputs are those of `OnnxModel::bind`.
  [[nodiscard]] CompiledModel compiled_for(const std::vector<Argument>& arguments) const;

  /// One run in a new workspace.
  std::vector<Buffer> operator()(const std::vector<Argument>& arguments) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace weft
