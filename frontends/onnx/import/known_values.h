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
  /// The inputs whose elements were used.
  [[nodiscard]] const std::set<Value>& fixed_inputs() const { return fixed_; }

  /// Refuses a value that depends on data.
  Buffer constant(const Value& value);

  /// The elements of a small integer tensor, as i32 expressions of named sizes.
  std::vector<Expr> sizes(const Value& value);

  /// A tensor of type bool[size, 0], for a size that `sizes` has given.
  [[nodiscard]] Value carrier(const std::string& size) const;

 private:
  std::optional<std::vector<Expr>> symbolic(const Value& value);

  std::map<Value, Buffer> offered_, computed_;
  std::set<Value> fixed_;
  std::map<Value, std::vector<Expr>> symbolic_;
  std::map<std::string, Value> sized_;  // For each size, a value that has it.
};

}  // namespace weft
