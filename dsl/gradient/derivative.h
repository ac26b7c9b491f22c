#pragma once
// The chain rule on one expression.

#include <set>

#include "weft/dsl/stmt.h"

namespace weft::derive {

/// Which tensors and variables follow from the inputs that a gradient is for.
class Activity {
 public:
  /// Whether a change of those inputs can change `expr` by a little.
  [[nodiscard]] bool is_active(const Expr& expr) const { return of(expr) == Level::active; }
  [[nodiscard]] bool is_active(const Tensor& tensor) const { return of(tensor) == Level::active; }

  void add_input(const Tensor& tensor) { tensors_[tensor] = Level::active; }
  /// These note that it is given `value`, and tell whether that is news.
  bool assign(const Tensor& tensor, const Expr& value);
  bool bind(const Expr& variable, const Expr& value);
  /// Follows every store and `let`, until there is no more news.
  void follow(const Stmt& body);
  /// Leaves only the storage in `body` active from which an adjoint of `results` can get something.
  void keep_only_for(std::set<Tensor> results, const Stmt& body);

 private:
  /// What varies is not active if it is an integer, or was one on the way.
  enum class Level : uint8_t { fixed, varying, active };

  [[nodiscard]] Level of(const Expr& expr) const;
  [[nodiscard]] Level of(const Tensor& tensor) const;
  friend class Puller;
  [[nodiscard]] std::map<const ExprNode*, Level> levels_in(const Expr& expr) const;

  std::map<Tensor, Level> tensors_;
  std::map<Expr, Level, ir::Before> variables_;
};

/// An adjoint, which counts only where `guard` holds and may be read only there. An undefined guard always
/// does.
struct Flow {
  Expr guard, value;

  /// `value` where it counts, and 0 elsewhere.
  [[nodiscard]] Expr or_zero() const;
};

/// `a && b`, of which either may be undefined.
Expr both(const Expr& a, const Expr& b);

/// What reaches an active load or variable.
struct Leaf {
  Expr node;
  Flow flow;
};

/// Takes the adjoint of `root` to its leaves. `result`, if defined, stands for the value of `root`.
std::vector<Leaf> pull_back(const Expr& root, const Flow& seed, const Activity& activity,
                            const SourceLocation& where, const Expr& result = {});

}  // namespace weft::derive
