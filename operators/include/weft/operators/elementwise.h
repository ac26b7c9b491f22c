#pragma once
// Operators that apply a function to each element of their broadcast inputs.

#include <functional>

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

using Elements = std::vector<Expr>;

/// Kind `name`: output "y" is `rule` of one element from each input, broadcast as in NumPy. One input is
/// named "x", and several "a", "b", "c", ...
Operator map(const std::string& name, const std::vector<SymbolicType>& inputs,
             const std::function<Expr(const Elements&)>& rule, Attributes attributes = {},
             SourceLocation where = SourceLocation::current());

/// A function that the library maps over tensors.
struct ElementFunction {
  std::string name;
  size_t arity = 1;
  std::string description;
  Expr (*rule)(const Elements& x, const Attributes& parameters) = nullptr;
  Attributes defaults = {};
};

const std::vector<ElementFunction>& element_functions();

/// One of `element_functions`: `elementwise("leaky_relu", {x}, {{"alpha", 0.1}})`.
Operator elementwise(const std::string& name, const std::vector<SymbolicType>& inputs,
                     const Attributes& attributes = {});

/// Kind "cast".
Operator cast(const SymbolicType& x, DType to);

}  // namespace weft::ops
