#pragma once
// Finds the elements of the values that converters need at compile time.

#include <map>
#include <set>

#include "weft/graph/graph.h"

namespace weft {

/// What can be learned of values while a model is imported, such as the shapes that exporters compute.
class KnownValues {
 public:
  /// Lets `constant` and `as_size` use the elements of a graph input.
  void offer(const Value& input, const Buffer& data) { offered_.emplace(input, data); }
  /// Takes the elements of a small integer input as named sizes, unless those offered are none that a size
  /// can be. Adds the offered ones to `values`.
  void open_elements(const Value& input, ir::Substitution& values);
  /// The inputs whose elements were used.
  [[nodiscard]] const std::set<Value>& fixed_inputs() const { return fixed_; }

  /// Refuses a value that depends on data.
  Buffer constant(const Value& value);

  /// The elements of a small tensor, in terms of named sizes and of loads, which stand for data.
  const std::vector<Expr>& elements(const Value& value);
  /// Such an element as i32 arithmetic on sizes, which is right under the `conditions` that this adds.
  /// Undefined if only a run can tell it.
  Expr as_size(const Expr& element, std::vector<Expr>& conditions);
  /// One bool, if it follows from the extents of the graph's inputs.
  std::optional<Expr> condition_on_shapes(const Value& value);

  /// Notes where the dynamic dimensions of `value` are made.
  void note_sizes_of(const Value& value);
  /// Those places, for the dynamic dimensions in `expr`.
  [[nodiscard]] std::vector<Value> sources_of(const Expr& expr) const;

 private:
  void follow(const NodePtr& node);
  std::vector<Expr> as_data(const Value& value);

  std::map<Value, Buffer> offered_, computed_;
  std::set<Value> fixed_;
  std::set<Expr, ir::Before> element_sizes_;
  std::map<Value, std::vector<Expr>> elements_;
  std::map<Tensor, Value> loaded_;  ///< What each load reads.
  std::map<Expr, Value, ir::Before> sources_;
};

}  // namespace weft
