#pragma once
// Translates Weft's expressions into those of Halide's front end, with Weft's number rules and guarded reads.

#include <Halide.h>

#include <unordered_map>

#include "weft/dsl/facts.h"

namespace weft::bridge {

/// A result of a `Func`.
struct Source {
  Halide::Func func;
  int index = 0;

  [[nodiscard]] Halide::Expr at(const std::vector<Halide::Expr>& position) const;
};

/// What the names in an expression stand for.
struct Scope {
  std::map<std::string, Source> tensors;
  std::map<Expr, Halide::Expr, ir::Before> variables;  ///< And named sizes.
  /// Whether to leave out what serves only `propagate_adjoints` and `link_kernels`, so that people can read
  /// it.
  bool is_for_reading = false;
};

/// The product in `operand`, if that is one which may fuse with the sum that takes it. Else null.
const Halide::Internal::Call* fusable_product_in(const Halide::Expr& operand);

/// `value`, which Halide's simplifier then cannot look into. `first` is evaluated too. OpenCL lacks this.
Halide::Expr second_of(const Halide::Expr& first, const Halide::Expr& value);

/// A pipeline that has this anywhere leaves LLVM strict wherever an operation does not say otherwise.
Halide::Expr strictness_mark();

/// The text between the places of an `Assert`'s message, and the values for those, as Halide prints them.
std::vector<Halide::Expr> message_parts(const std::string& message, const std::vector<Halide::Expr>& values);

class Translator {
 public:
  /// With `marks_interior`, Halide is told to partition loops where index conditions hold and nothing is
  /// clamped.
  explicit Translator(Scope scope, Facts facts = {}, bool marks_interior = false)
      : scope_(std::move(scope)), facts_(std::move(facts)), marks_interior_(marks_interior) {}

  void bind(const Expr& variable, const Halide::Expr& value) { scope_.variables[variable] = value; }

  /// The whole of a definition, with its index checks.
  Halide::Expr definition(const Expr& expr);
  /// The same for an update, every step of which then runs.
  Halide::Expr step(const Expr& expr);
  /// An expression that has no index checks and needs no derivative.
  Halide::Expr value(const Expr& expr);

 private:
  Halide::Expr strict(const Expr& primitive);
  Halide::Expr float_operation(const Expr& expr);
  Halide::Expr operation(const Expr& expr);
  Halide::Expr load(const Expr& expr, bool is_executed);
  Halide::Expr differentiable(const Expr& expr);
  Halide::Expr with_derivative(const Expr& expr);

  using Done = std::unordered_map<const ExprNode*, std::pair<Expr, Halide::Expr>>;

  Scope scope_;
  Facts facts_;
  bool marks_interior_;
  bool is_step_ = false;
  Done strict_, differentiable_;
};

}  // namespace weft::bridge
