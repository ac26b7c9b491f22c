#pragma once
// Scalar expressions, extents and axes, with the operators and math functions that build them.

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weft/dsl/handle_age.h"
#include "weft/dsl/recording_mark.h"
#include "weft/runtime/dtype.h"
#include "weft/runtime/error.h"

namespace weft {

struct ExprNode;

/// A typed scalar expression: a cheap handle to an immutable tree.
///
/// An *index expression* is an i32 made only of axes, sizes and constants. Its arithmetic is exact, and sizes
/// that would overflow it are refused. All other integer arithmetic wraps.
class Expr {
 public:
  Expr() : age_(nullptr) {}
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  /// A literal. Beside an operand that is not one, it takes that operand's type.
  template <class T>
    requires std::is_arithmetic_v<T>
  Expr(T value)
      : Expr(std::is_floating_point_v<T> ? literal(dtype_of<T>(), 0, static_cast<double>(value))
                                         : literal(dtype_of<T>(), static_cast<int64_t>(value), 0)) {}

  Expr(const Expr&) = default;
  Expr(Expr&&) = default;
  Expr& operator=(const Expr&) & = default;
  Expr& operator=(Expr&&) & = default;

  /// `x(i) = 1` on an input would otherwise compile, and do nothing.
  template <class T>
  void operator=(const T& /*value*/) const&& {
    static_assert(!std::is_same_v<T, T>,
                  "a Tensor is read-only: a script can store only to its own outputs, scratch and variables");
  }

  [[nodiscard]] bool defined() const { return node_ != nullptr; }
  [[nodiscard]] DType dtype() const;
  /// The value of an integer or bool constant.
  [[nodiscard]] std::optional<int64_t> as_integer() const;

  /// The tree, as declared in <weft/dsl/ir.h>.
  const ExprNode* operator->() const { return node_.get(); }
  [[nodiscard]] const ExprNode* node() const { return node_.get(); }

  /// An expression has no value while it is being written, so a native `if` on one does not compile.
  template <class T = void>
  explicit operator bool() const {
    static_assert(!std::is_void_v<T>,
                  "a Weft expression cannot steer C++: use select(), or when() in a script, in place of "
                  "if, while and ?:");
    return false;
  }

 private:
  static Expr literal(DType type, int64_t integer, double real);

  std::shared_ptr<const ExprNode> node_;
  HandleAge age_;
};

/// An argument together with the line that passed it, which is how an overloaded operator learns that line.
struct Operand {
  template <std::convertible_to<Expr> T>
  Operand(const T& value, SourceLocation location = SourceLocation::current())
      : expr(value), where(location) {}

  Expr expr;
  SourceLocation where;
};

/// An operand of `select`, `pick`, `&&` or `||`. In a script, what its C++ records runs only if it is needed.
struct LazyOperand : Operand {
  template <std::convertible_to<Expr> T>
  LazyOperand(const T& value, SourceLocation location = SourceLocation::current())
      : Operand(value, location) {}
  LazyOperand(const Operand& operand) : Operand(operand) {}

  RecordingMark end;
};

/// The choices of a `pick`.
struct LazyOperands : std::vector<Expr> {
  LazyOperands(std::initializer_list<Expr> values = {}) : std::vector<Expr>(values) {}
  LazyOperands(std::vector<Expr> values) : std::vector<Expr>(std::move(values)) {}

  RecordingMark end;
};

/// What is known of a named size. A call that breaks the range or the divisor is refused.
struct SizeTraits {
  int32_t least = 0;
  int32_t most = INT32_MAX;
  int32_t likely = 0;  ///< What plans are made for. With 0, that is about 256.
  int32_t divisor = 1;

  bool operator==(const SizeTraits&) const = default;
};

/// An extent: a constant, a named size that is bound when a kernel is called, or arithmetic on those.
class Dim : public Expr {
 public:
  template <std::integral T>
  Dim(T extent, SourceLocation where = SourceLocation::current()) : Dim(Expr(extent), where) {}
  Dim(const char* name) : Dim(std::string(name)) {}
  Dim(std::string name);
  Dim(std::string name, const SizeTraits& traits, SourceLocation where = SourceLocation::current());
  Dim(const Expr& extent, SourceLocation where = SourceLocation::current());
};

/// A named index that runs from 0 to below its extent.
class Axis : public Expr {
 public:
  Axis(std::string name, const Dim& extent, SourceLocation where = SourceLocation::current());
  /// The extent of a reduction's axis may also depend on the stage's axes, on earlier axes of the reduction,
  /// and on data.
  template <class Extent>
    requires std::same_as<Extent, Expr> || std::same_as<Extent, Axis>
  Axis(std::string name, const Extent& extent, SourceLocation where = SourceLocation::current())
      : Expr(counting_to(std::move(name), extent, where)) {}

  [[nodiscard]] const std::string& name() const;
  /// Refuses an extent that depends on axes or data.
  [[nodiscard]] Dim extent() const;

 private:
  static Expr counting_to(std::string name, const Expr& extent, const SourceLocation& where);
};

/// `value` as a constant of exactly `type`. Refuses a value that an integer type cannot hold.
Expr constant(DType type, const Operand& value);
/// The least and greatest values of `type`; for floats, the infinities.
Expr lowest(DType type);
Expr highest(DType type);

/// Integers wrap. Floats are cut toward zero; NaN and values out of range give what NumPy gives on x86-64.
Expr cast(DType type, const Operand& value);
/// The same bits as another type of the same size.
Expr reinterpret(DType type, const Operand& value);

// Both operands have one type, except that a literal adapts and an index expression adapts to i64 or a float.
Expr operator+(const Operand& a, const Operand& b);
Expr operator-(const Operand& a, const Operand& b);
Expr operator*(const Operand& a, const Operand& b);
/// Integers round down, and a zero divisor gives 0.
Expr operator/(const Operand& a, const Operand& b);
/// Has the sign of `b`, as in NumPy. An integer zero divisor gives 0.
Expr operator%(const Operand& a, const Operand& b);
Expr operator-(const Operand& a);
/// Division and remainder as in C. An integer zero divisor gives 0.
Expr trunc_div(const Operand& a, const Operand& b);
Expr trunc_mod(const Operand& a, const Operand& b);
Expr ceil_div(const Operand& a, const Operand& b);

Expr operator==(const Operand& a, const Operand& b);
Expr operator!=(const Operand& a, const Operand& b);
Expr operator<(const Operand& a, const Operand& b);
Expr operator<=(const Operand& a, const Operand& b);
Expr operator>(const Operand& a, const Operand& b);
Expr operator>=(const Operand& a, const Operand& b);

/// `a && b` or `a || b`, given the value of `a` that settles the answer.
Expr short_circuit(const LazyOperand& a, const LazyOperand& b, bool settles);

/// As in C++, `b` is read only where `a` leaves the answer open, so `a` may guard its indices.
template <std::convertible_to<Expr> T>
  requires std::is_class_v<T>
Expr operator&&(const LazyOperand& a, const T& b) {
  return short_circuit(a, {b, a.where}, false);
}
template <std::convertible_to<Expr> T>
  requires std::is_class_v<T>
Expr operator||(const LazyOperand& a, const T& b) {
  return short_circuit(a, {b, a.where}, true);
}
Expr operator!(const Expr& a);
// The built-in operators would otherwise match these as well as ours.
inline Expr operator&&(const Expr& a, bool b) { return a && Expr(b); }
inline Expr operator||(const Expr& a, bool b) { return a || Expr(b); }
Expr operator&&(bool a, const Expr& b);
Expr operator||(bool a, const Expr& b);

Expr operator&(const Operand& a, const Operand& b);
Expr operator|(const Operand& a, const Operand& b);
Expr operator^(const Operand& a, const Operand& b);
Expr operator~(const Operand& a);
/// A count that is negative, or the type's width or more, shifts every bit out.
Expr operator<<(const Operand& a, const Operand& count);
Expr operator>>(const Operand& a, const Operand& count);
Expr popcount(const Operand& a);

/// NaN if either operand is.
Expr min(const Operand& a, const Operand& b);
Expr max(const Operand& a, const Operand& b);
Expr clamp(const Operand& value, const Operand& low, const Operand& high);

/// Only the chosen value is read, so the condition may guard its indices.
Expr select(const LazyOperand& condition, const LazyOperand& if_true, const LazyOperand& if_false,
            const RecordingMark& boundary = {});
/// `choices[index]`, or the last choice if there is no such one. Costs nothing once `index` is unrolled.
Expr pick(const LazyOperand& index, const LazyOperands& choices, const RecordingMark& boundary = {});

Expr abs(const Operand& x);
Expr floor(const Operand& x);
Expr ceil(const Operand& x);
/// Halves go to the even neighbour.
Expr round(const Operand& x);
Expr is_nan(const Operand& x);
Expr is_inf(const Operand& x);

// Float only. docs/language.md gives each function's error bound.
Expr sqrt(const Operand& x);
/// `1 / sqrt(x)`
Expr rsqrt(const Operand& x);
/// `a * b + c`, rounded once on every target.
Expr fma(const Operand& a, const Operand& b, const Operand& c);
Expr exp(const Operand& x);
Expr exp2(const Operand& x);
Expr expm1(const Operand& x);
Expr log(const Operand& x);
Expr log1p(const Operand& x);
Expr tanh(const Operand& x);
Expr erf(const Operand& x);
Expr sigmoid(const Operand& x);
Expr sin(const Operand& x);
Expr cos(const Operand& x);
Expr atan(const Operand& x);
Expr atan2(const Operand& y, const Operand& x);
Expr pow(const Operand& base, const Operand& exponent);

}  // namespace weft
