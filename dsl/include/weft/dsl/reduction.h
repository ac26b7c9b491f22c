#pragma once
// Sums, extremes and user-defined reducers over axes.

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "weft/dsl/expr.h"

namespace weft {

/// One axis or several, outermost first.
struct Axes : std::vector<Axis> {
  Axes() = default;
  Axes(const Axis& axis) : std::vector<Axis>{axis} {}
  Axes(std::initializer_list<Axis> axes) : std::vector<Axis>(axes) {}
  Axes(std::vector<Axis> axes) : std::vector<Axis>(std::move(axes)) {}
};

/// Whether a schedule may regroup and reorder the steps of a reduction.
enum class Order : uint8_t {
  fixed,  ///< From first to last.
  any,    ///< The step is associative and commutative, and leaves a value alone when given the start.
};

struct Reduction;

/// A way to reduce values, or tuples of values, to one.
class Reducer {
 public:
  using Tuple = std::vector<Expr>;

  /// `step(so_far, next)` gives the new `so_far`. `Order::any` is tried on sample values, and refused if
  /// they prove it wrong.
  Reducer(std::string name, Tuple start, const std::function<Tuple(const Tuple&, const Tuple&)>& step,
          Order order = Order::fixed, SourceLocation where = SourceLocation::current());

  /// The reduction of `values` over `axes`, for `compute`.
  Reduction operator()(Tuple values, Axes axes, SourceLocation where = SourceLocation::current()) const;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Tuple& start() const { return start_; }
  [[nodiscard]] Order order() const { return order_; }
  [[nodiscard]] Tuple step(const Tuple& so_far, const Tuple& next) const;

 private:
  std::string name_;
  Tuple start_;
  Tuple parameters_;  // Variables for `so_far` and then `next`.
  Tuple step_;
  Order order_;
};

/// The whole body of a `compute`: to do more with the result, read it from another stage. In a script it is
/// also an expression.
struct Reduction {
  Reducer reducer;
  std::vector<Expr> values;
  std::vector<Axis> axes;

  /// Records the loops, in the script that is being recorded. `Script::reduce` takes several results.
  operator Expr() const;
};

// Over no elements these give 0, 1, `highest` and `lowest`.
Reduction sum(const Operand& value, Axes axes);
Reduction product(const Operand& value, Axes axes);
Reduction min_over(const Operand& value, Axes axes);
Reduction max_over(const Operand& value, Axes axes);

/// Two results: the extreme value and its i32 position. The first of equals wins, and NaN beats any number.
Reduction argmin(const Operand& value, const Axis& axis);
Reduction argmax(const Operand& value, const Axis& axis);

/// Three results, in one stable pass: the count, the mean and the population variance.
Reduction moments(const Operand& value, Axes axes);

}  // namespace weft
