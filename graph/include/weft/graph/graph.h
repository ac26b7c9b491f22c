#pragma once
// A graph is an immutable value. Nodes are made from their inputs and never change, so a graph has no cycle,
// every value has a type, and whatever is built from a graph leaves it as it was.

#include <optional>

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft {

class Graph;
struct Node;
using NodePtr = std::shared_ptr<const Node>;

/// One result of a node. A cheap handle; copies compare equal.
class Value {
 public:
  Value() = default;
  explicit Value(NodePtr node, size_t index = 0) : node_(std::move(node)), index_(index) {}

  /// Its extents may have named sizes, which each run binds as a call of an operator does.
  static Value input(std::string name, const SymbolicType& type);
  /// Shares the elements of `data`, which must not change afterwards.
  static Value constant(Buffer data, std::string name = "");

  [[nodiscard]] bool defined() const { return node_ != nullptr; }
  [[nodiscard]] const NodePtr& node() const { return node_; }
  [[nodiscard]] size_t index() const { return index_; }

  /// What to make an operator for. An extent that is not constant is a named size.
  [[nodiscard]] SymbolicType type() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] size_t rank() const { return extents().size(); }
  /// The type with each extent at its greatest. Refuses a value whose size follows the sizes of the inputs,
  /// or has no bound.
  [[nodiscard]] const TensorType& bound() const;
  /// The extents in terms of the graph's named sizes.
  [[nodiscard]] const std::vector<Dim>& extents() const;
  /// The same with each dynamic dimension at its greatest, if it has a bound.
  [[nodiscard]] const std::vector<Dim>& greatest_extents() const;

  bool operator==(const Value&) const = default;
  auto operator<=>(const Value&) const = default;

 private:
  NodePtr node_;
  size_t index_ = 0;
};

/// The results of a node. When there is just one, this also serves as that `Value`.
struct Values : std::vector<Value> {
  Values() = default;
  Values(const Value& value) : std::vector<Value>{value} {}
  Values(std::initializer_list<Value> values) : std::vector<Value>(values) {}
  Values(std::vector<Value> values) : std::vector<Value>(std::move(values)) {}

  operator Value() const;
};

enum class NodeKind : uint8_t { input, constant, call, trim, size, read_size, counter, branch, loop };

/// What a fused node was made of. Its inputs are the anchor's, and then the epilogue's after the first.
struct Fusion {
  Operator anchor, epilogue;
};

/// Made by the functions of this header and of `weft/graph/control.h`.
struct Node {
  struct Result {
    DType dtype = f32;
    std::vector<Dim> extents, greatest_extents;
    std::optional<TensorType> bound;  ///< If those are constants.
  };

  NodeKind kind = NodeKind::input;
  std::string name;  ///< For people. That of a trim also names its dynamic dimension.
  std::vector<Value> inputs;
  std::vector<Result> results;
  bool known_at_load = false;  ///< Depends on constants alone.

  std::optional<Buffer> data;  ///< Of a constant.
  std::optional<Operator> op;  ///< Of a call.
  std::optional<Fusion> fusion;
  std::vector<Expr> sizes;  ///< The values of `op->sizes()`, in terms of the graph's named sizes.
  /// Extents that are not constant, with what each must equal when the graph runs.
  std::vector<std::pair<Expr, Expr>> equalities;
  /// Of an input that `with_state` has made: the axis that it has moved to the front.
  std::optional<size_t> state_axis;

  std::vector<Dim> own_sizes;  ///< The dynamic dimensions that are known once this node has run.
  /// A branch has two, which take its inputs after the condition. A loop has one.
  std::vector<Graph> bodies;
  size_t carried_count = 0;   ///< Of a loop.
  bool is_parameter = false;  ///< Whether this is an input of a body, whose sizes are those around it.
  uint64_t serial = 0;        ///< Greater than that of any node made before it.

  /// Whether this calls an operator of that kind, which for one of the library's means the library's
  /// definition.
  [[nodiscard]] bool is(std::string_view operator_kind) const;
};

/// A node that applies any operator, Weft's or yours. Refuses inputs of a wrong count, type or shape.
Values call(const Operator& op, const std::vector<Value>& inputs, std::string name = "",
            SourceLocation where = SourceLocation::current());
/// Also refuses an operator whose outputs differ from `declared`, showing both lists.
Values call(const Operator& op, const std::vector<Value>& inputs, const std::vector<TensorType>& declared,
            std::string name = "", SourceLocation where = SourceLocation::current());

/// The first `count` elements of `buffer` along `axis`, where `count` holds one i32. That extent becomes the
/// named size `name`, which no other trim in the graph may have. Along the first axis it costs nothing.
Value trim(const Value& buffer, const Value& count, const std::string& name, int64_t axis = 0,
           SourceLocation where = SourceLocation::current());

/// Element `position` of a small integer input, as a named size. A run refuses one that is negative.
Dim size_from(const Value& input, size_t position = 0, SourceLocation where = SourceLocation::current());

/// An empty tensor, bool[extent, 0], through which an operator gets a size that its other inputs lack.
/// `extent` is arithmetic on the sizes that the graph's inputs give.
Value size_carrier(const Dim& extent, SourceLocation where = SourceLocation::current());

/// Such a tensor for the new dynamic dimension `name`, which is the one i32 or i64 in `count`. A run refuses
/// one that is negative, or above `most`.
Value read_size(const Value& count, const std::string& name, const std::optional<Dim>& most = {},
                SourceLocation where = SourceLocation::current());

/// An i64 that says how often a workspace has come by this node before. It keeps random numbers from
/// repeating.
Value counter(std::string name = "counter");

Values results_of(const NodePtr& node);
/// The same node on other inputs.
NodePtr with_inputs(const NodePtr& node, const std::vector<Value>& inputs);

struct Output {
  std::string name;
  Value value;
  /// If the rank depends on data: how many of the first axes to leave out. Each has one element.
  Expr absent_axes = {};
};

/// A condition on a graph's sizes. A run that breaks it is refused with `message`, as soon as they are known.
struct Requirement {
  Expr condition;
  std::string message;
};

class Graph {
 public:
  /// Refuses an undeclared input, and two inputs or two sizes of one name. Any value may be an
  /// output, any number of times.
  Graph(std::vector<Value> inputs, std::vector<Output> outputs,
        SourceLocation where = SourceLocation::current());

  /// The same graph, with these in place of its requirements. A pipeline keeps them from pass to pass.
  [[nodiscard]] Graph with_requirements(std::vector<Requirement> requirements) const;

  [[nodiscard]] const std::vector<Value>& inputs() const;
  [[nodiscard]] const std::vector<Output>& outputs() const;
  /// The inputs, and then all that the outputs depend on, each after the nodes that it reads.
  [[nodiscard]] const std::vector<NodePtr>& nodes() const;
  /// How many times nodes and outputs name `value`.
  [[nodiscard]] size_t uses(const Value& value) const;
  /// Those beyond what its nodes ask of their inputs.
  [[nodiscard]] const std::vector<Requirement>& requirements() const { return *requirements_; }

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
  std::shared_ptr<const std::vector<Requirement>> requirements_;
};

/// "f32[kept, 4]"
std::string type_text(const Value& value);
/// A line for each node.
std::string to_string(const Graph& graph);

}  // namespace weft
