#pragma once
// Finds the elements of the values that converters need at compile time.

#include <map>
#include <set>

#include "weft/graph/graph.h"

namespace weft {

/// What can be learned of values while a model is imported, such as the shapes that exporters compute.
class KnownValues {
 public:
  /// Lets `constant` use the elements of a graph input.
  void offer(const Value& input, const Buffer& data) { offered_.emplace(input, data); }
  /// Lets `sizes` take the elements of a small integer input as named sizes, unless those offered are none
  /// that a size can be. Adds the offered ones to `values`.
  void open_elements(const Value& input, ir::Substitution& values);
  /// The inputs whose elements were used.
  [[nodiscard]] const std::set<Value>& fixed_inputs() const { return fixed_; }

  /// Refuses a value that depends on data.
  Buffer constant(const Value& value);

  /// The elements of a small integer tensor, as i32 expressions of named sizes. They are right under the
  /// `conditions` that this adds.
  std::vector<Expr> sizes(const Value& value, std::vector<Expr>& conditions);
  /// One bool, if it follows from the extents of the graph's inputs.
  std::optional<Expr> condition_on_shapes(const Value& value);

  /// A tensor of type bool[size, 0], for a dynamic dimension that `sizes` has given.
  [[nodiscard]] Value carrier(const std::string& size) const;

 private:
  std::optional<std::vector<Expr>> symbolic(const Value& value);

  std::map<Value, Buffer> offered_, computed_;
  std::set<Value> fixed_;
  std::set<Expr, ir::Before> element_sizes_;
  std::map<Value, std::vector<Expr>> symbolic_;
  std::map<std::string, Value> sized_;  // For each size, a value that has it.
};

}  // namespace weft
