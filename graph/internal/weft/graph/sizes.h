#pragma once
// The named sizes of a graph: where they come from, what nodes ask of them, and how operators get them.

#include "weft/graph/graph.h"

namespace weft {

/// Whether a size in `expr` is known only once some kernel has run.
bool is_from_data(const Expr& expr);

/// An extent of a graph as an operator can bind it: arithmetic gets a name, which stands for it.
Dim named(const Dim& extent);
/// `expr` with each such name spelled out again, simplified.
Expr spelled_out(const Expr& expr);

/// `call`, with a `size_carrier` for each input at the end that only binds a size.
Values call_with_sizes(const Operator& op, std::vector<Value> inputs, const std::string& name);

/// What must hold of the sizes for `node` to run, and is not sure to.
std::vector<Requirement> requirements_of(const Node& node);
/// Whether `node` asks something of a dynamic dimension, which would be lost if a pass took the node apart.
bool checks_data(const Node& node);

/// The graph's own requirements, and those of its nodes that the inputs alone decide, each once.
std::vector<Requirement> input_requirements(const Graph& graph);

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

/// The number of elements at the likely sizes, with each dynamic dimension at its greatest.
int64_t likely_elements(const Value& value);

}  // namespace weft
