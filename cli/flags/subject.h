#pragma once
// What a subcommand works on: a model with its inputs, or one operator.

#include "flags/operator_flags.h"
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
  /// The model or the operator, `--input`, `--shape` and those for images.
  Flags flags();
  Flag schedule_flag() { return operator_.schedule_flag(); }

  /// Changes the options in `settings` to use a schedule that was asked for.
  [[nodiscard]] Subject load(Settings& settings, Missing missing) const;

 private:
  [[nodiscard]] Subject load_operator(Settings& settings, Missing missing) const;
  [[nodiscard]] std::vector<Argument> read_inputs(
      const std::function<OnnxType(const std::string&)>& type_of) const;

  std::string model_;
  OperatorFlags operator_;
  std::vector<std::string> inputs_, shapes_;
  std::string resize_, crop_;
  std::vector<double> mean_, deviation_;
};

}  // namespace weft::cli
