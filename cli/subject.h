#pragma once
// What a subcommand works on: a model with its inputs, or one operator.

#include "settings.h"
#include "weft/graph/onnx.h"

namespace weft::cli {

/// What stands in for an input that was not given.
enum class Missing : uint8_t { refused, shape_only, made_up };

struct Subject {
  std::string name;
  Graph graph;
  std::vector<Argument> arguments;  ///< One for each input of the graph.
};

class SubjectFlags {
 public:
  /// The model, `--input`, `--shape` and those for images.
  Flags model_flags();
  /// Those, and `--op` and `--attr` in place of a model.
  Flags model_or_operator_flags();

  [[nodiscard]] Subject load(const Extensions& extensions, Missing missing) const;

 private:
  [[nodiscard]] Subject load_operator(const Extensions& extensions) const;
  [[nodiscard]] std::vector<Argument> read_inputs(const OnnxModel& model) const;

  std::string model_, operator_;
  std::vector<std::string> inputs_, shapes_, attributes_;
  std::string resize_, crop_, mean_, deviation_;
};

}  // namespace weft::cli
