#pragma once
// Questions that passes, lowering and import ask about nodes.

#include <functional>
#include <limits>

#include "weft/graph/graph.h"

namespace weft {

/// The nodes of `roots` and all that they read, each after its inputs. The walk stops short of a node that
/// is `known`.
std::vector<NodePtr> ancestors(const std::vector<Value>& roots,
                               const std::function<bool(const NodePtr&)>& known);

/// Whether the result is the first input's memory under another shape.
bool is_alias(const Node& node);

/// The value that `value` is a reshape of, at any remove, or else `value`.
Value without_reshapes(Value value);

/// Whether a transpose by `order` leaves each element where it is.
bool moves_nothing(const std::vector<Dim>& shape, const std::vector<int64_t>& order);

/// The f16 or bf16 value that `value` is a cast of. Undefined if there is none.
Value half_source(const Value& value);

/// Whether every stage is a `compute`.
bool is_declarative(const Operator& op);

/// The steps that a call's definition takes at most, counting a multiply-add as two. For a script, the
/// elements that it reads and writes.
double arithmetic(const Node& node);
/// The same, without the steps that a stride or a diagonal leaves out of a reduction. A script's
/// multiply-adds count.
double useful_arithmetic(const Node& node);

/// The result of a call, if it takes the interpreter next to no time.
std::optional<std::vector<Buffer>> interpret_if_small(const Node& node, const std::vector<Buffer>& inputs);

/// The elements of `value`, if it is known at load and takes the interpreter next to no time.
std::optional<Buffer> known_buffer(const Value& value);

/// The number that `value` holds, if it is one element that is known at load.
std::optional<Expr> scalar_value(const Value& value);

/// Element `position` of `buffer`, as a constant.
Expr element_of(const Buffer& buffer, size_t position);

/// The extremes among the absolute values that are not 0. NaN counts as infinite.
struct Magnitudes {
  double least = std::numeric_limits<double>::infinity();
  double greatest = 0;
};
/// Those of `known_buffer(value)`.
std::optional<Magnitudes> magnitudes_of(const Value& value);

/// Whether `values` broadcasts to `whole` with one element for each of that axis, or one for all.
bool varies_only_along(const Value& values, size_t axis, const Value& whole);

}  // namespace weft
