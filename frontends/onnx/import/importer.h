#pragma once
// The state of one import, and the scopes in which its names are looked up.

#include "import/forms.h"
#include "import/known_values.h"
#include "weft/graph/onnx_converter.h"

namespace weft {

/// What an import has added to the graph, and uses again. A body's additions are forgotten after it.
struct Reusable {
  /// The size that was read for an element of `KnownValues`, or that stands for arithmetic on others.
  std::map<Expr, Expr, ir::Before> signed_sizes = {}, counts = {};
  std::map<Value, Value> nonzeros = {};
};

/// What all the graphs and functions of one import share.
struct OnnxImport {
  const OnnxDefinition& definition;
  const OnnxConverters& converters;
  KnownValues known = {};
  /// The element type of each value that the model has narrower: half precision for f32, or four bits for
  /// bytes.
  std::map<Value, int64_t> narrow_types = {};
  /// What the named sizes are in the inputs for which the model is imported. Any other is as likely.
  ir::Substitution size_values = {};
  std::vector<Requirement> requirements = {};
  std::map<Value, Compound> compounds = {};
  Reusable reusable = {};
  /// For an extent that comes of broadcasting, those that went into it.
  std::map<Expr, std::set<Expr, ir::Before>, ir::Before> broadcast_from = {};
  bool has_open_sizes = false;
  size_t dynamic_dimensions = 0;
  size_t random_nodes = 0;
  size_t nodes = 0;
};

/// The named values of a graph, subgraph or function body, as it is converted.
class OnnxScope {
 public:
  /// The scope of the main graph.
  explicit OnnxScope(OnnxImport& import) : import_(import), opsets_(&import.definition.opsets) {}

  /// Converts `graph` with `inputs` in place of its inputs; an undefined one is left out. Gives its outputs.
  Values convert(const OnnxGraph& graph, const std::vector<Value>& inputs);

  /// Converts the body of `function`, as `node` calls it.
  [[nodiscard]] Values inline_function(const OnnxFunction& function, const OnnxNode& node,
                                       std::vector<Value> inputs) const;

  /// A scope that also sees the values of this one.
  [[nodiscard]] OnnxScope inner() const;

  [[nodiscard]] OnnxImport& import() const { return import_; }
  [[nodiscard]] int64_t opset(const std::string& domain) const;

 private:
  [[nodiscard]] Value find(const std::string& name) const;
  [[nodiscard]] OnnxNode resolved(const OnnxNode& node) const;
  Values convert(const OnnxNode& node, const std::vector<Value>& inputs);
  Values convert_at_each_rank(const OnnxNode& node, const std::vector<Value>& inputs);
  void pass_on_precision(const OnnxNode& node, const std::vector<Value>& inputs, const Values& results);
  void refuse_four_bits(const OnnxNode& node, const std::vector<Value>& inputs) const;
  void define(const OnnxGraph& graph, const std::string& name, const Value& value);

  OnnxImport& import_;
  const OnnxOpsets* opsets_;
  const OnnxScope* outer_ = nullptr;
  // Those of the function call that this is inside, and its defaults.
  const OnnxAttributes* given_ = nullptr;
  const OnnxAttributes* defaults_ = nullptr;
  std::string prefix_;
  size_t depth_ = 0;
  std::map<std::string, Value> values_;
};

/// Refuses a model that has grown past `max_nodes`.
void count_nodes(OnnxImport& import, size_t more);

/// For `find_function`.
void sort_functions(OnnxDefinition& definition);

/// The function that a node calls, or null.
const OnnxFunction* find_function(const OnnxDefinition& definition, const OnnxNode& node);

}  // namespace weft
