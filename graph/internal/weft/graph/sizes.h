#pragma once
// The named sizes of a graph: where they come from, what nodes ask of them, and how operators get them.

#include <functional>

#include "weft/graph/graph.h"

namespace weft {

/// Whether a size in `expr` is known only once some kernel has run.
bool is_from_data(const Expr& expr);

/// An extent of a graph as an operator can bind it: arithmetic gets a name, which stands for it.
Dim named(const Dim& extent);
/// `expr` with each such name spelled out again, simplified.
Expr spelled_out(const Expr& expr);

/// For each dynamic dimension in `expr` that one of `values` has, the value where it first appears.
std::vector<Value> size_sources(const Expr& expr, const std::vector<Value>& values);
/// Whether `value` has each dynamic dimension that `extents` have.
bool has_sizes_of(const Value& value, const std::vector<Dim>& extents);
/// A `size_carrier` that waits for the `sources` of its dynamic dimensions.
Value carrier_from(const Dim& extent, const std::vector<Value>& sources);

using FindSources = std::function<std::vector<Value>(const Expr&)>;
/// `call`, with a carrier for each input at the end that only binds a size. Dynamic dimensions come from the
/// other inputs, or else from `find`.
Values call_with_sizes(const Operator& op, std::vector<Value> inputs, const std::string& name,
                       const FindSources& find = {});

/// What must hold of the sizes for `node` to run, and is not sure to.
std::vector<Requirement> requirements_of(const Node& node);
/// The graph's own requirements and those of its nodes, each once. Bodies keep theirs to themselves.
std::vector<Requirement> all_requirements(const Graph& graph);

/// A size that an element of an input gives.
struct ElementSize {
  Dim size;
  size_t input = 0;
  size_t position = 0;
};
/// Those that `graph` uses.
std::vector<ElementSize> element_sizes(const Graph& graph);
/// Whether `size_from` takes `value`.
bool may_give_sizes(const Value& value);

/// The number of elements at the likely sizes.
int64_t likely_elements(const Value& value);

}  // namespace weft
