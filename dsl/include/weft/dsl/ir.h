#pragma once
// The expression tree, for code that inspects or rewrites operators.

#include <functional>
#include <map>

#include "weft/dsl/tensor.h"

namespace weft {

enum class Op : uint8_t {
  constant,
  size,      ///< A named size. Two of one name are the same.
  variable,  ///< An axis, a loop counter or a bound value. Known by its node, not by its name.
  load,      ///< `tensor` at `args`, which are i32.
  /// `args[0]`, of any integer type, as an i32. The run fails with the message `name` (as in `Assert`) unless
  /// it is at least 0 and below `args[1]`.
  checked_index,
  cast,
  reinterpret,
  // clang-format off
  add, subtract, multiply, divide, modulo, trunc_divide, trunc_modulo, min, max,
  equal, not_equal, less, less_equal,
  logical_and, logical_or, logical_not,
  bitwise_and, bitwise_or, bitwise_xor, shift_left, shift_right, popcount,
  select, pick,
  negate, abs, floor, ceil, round, sqrt, fma,
  exp, log, tanh, erf, sigmoid, sin, cos, pow, exp2, expm1, log1p, atan, atan2,
  // clang-format on
};

struct ExprNode {
  Op op = Op::constant;
  DType dtype = i32;
  std::vector<Expr> args;
  int64_t integer = 0;  ///< An integer or bool constant, extended from its type; a u64 by its bits.
  double real = 0;      ///< A float constant, rounded to its type.
  std::string name;
  Tensor tensor;
  /// Of a variable that is an `Axis`. Of a size, the arithmetic on a graph's sizes that it is a name for.
  Expr extent;
  SizeTraits traits;
  SourceLocation where;
  bool is_literal = false;    ///< A constant that may still take another type.
  bool is_from_data = false;  ///< A size of a graph that is known only once some kernel has run.
  bool is_index = false;      ///< See `Expr`.
  uint32_t depth = 1;         ///< The nodes on the longest way down to a leaf.
  uint64_t serial = 0;        ///< Orders variables by when they were made.
  uint64_t hash = 0;          ///< Equal for trees that are `same`.
};

namespace ir {

/// Nodes as given, with no conversions or folding, and no check but that of `max_expression_depth`.
Expr make(Op op, DType type, std::vector<Expr> args);
Expr make(ExprNode node);
Expr integer(int64_t value, DType type = i32);
Expr real(double value, DType type = f32);
Expr load(const Tensor& tensor, std::vector<Expr> indices, SourceLocation where = {});
/// A new variable that holds data, and a new one that is an index expression.
Expr variable(std::string name, DType type);
Expr index_variable(std::string name);
Expr with_args(const Expr& expr, std::vector<Expr> args);

/// Equal as trees. (`==` builds a comparison.)
bool same(const Expr& a, const Expr& b);
/// A total order on trees that does not depend on addresses.
std::strong_ordering compare(const Expr& a, const Expr& b);
struct Before {
  bool operator()(const Expr& a, const Expr& b) const { return compare(a, b) < 0; }
};

/// Visits each distinct node once, arguments first.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);
bool contains(const Expr& expr, const std::function<bool(const Expr&)>& test);
bool uses(const Expr& expr, const Expr& variable);

/// Rebuilds bottom up: `rule` sees each distinct node once, with its arguments already rewritten.
Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule);

/// Replacements for variables and sizes.
using Substitution = std::map<Expr, Expr, Before>;
Expr substitute(const Expr& expr, const Substitution& values);

/// When argument `position` of `expr` is read, given that `expr` is. Undefined where that is always.
Expr guard_of(const Expr& expr, size_t position);

}  // namespace ir
}  // namespace weft
