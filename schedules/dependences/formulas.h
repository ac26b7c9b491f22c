#pragma once
// Points of a script as Presburger formulas, in the notation of isl.

#include <map>
#include <optional>

#include "dependences/accesses.h"

namespace weft::scripts {

using Formula = std::string;

Formula all_of(const std::vector<Formula>& parts);
Formula any_of(const std::vector<Formula>& parts);

/// A constant plus multiples of unknowns.
struct Linear {
  std::map<int, int64_t> terms;
  int64_t constant = 0;
  /// Some part is not modelled exactly: it is read from memory, or is not linear.
  bool is_opaque = false;

  [[nodiscard]] Linear plus(const Linear& other, int64_t times = 1) const;
  [[nodiscard]] Linear plus(int64_t amount) const { return plus(Linear{.constant = amount}); }
};

/// `relation` is "=", "!=", "<" or "<=".
Formula compare(const Linear& a, const char* relation, const Linear& b);

/// One time that execution passes a point of a script. Its unknowns are the values that it sees there.
class Instance {
 public:
  /// The point at the end of `path`. Whatever does not depend on `path` has the value that it has in `outer`.
  explicit Instance(std::span<const Enclosure> path, Instance* outer = nullptr);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  Linear value(const Expr& integer);
  Linear new_unknown(bool is_opaque = false);
  void require(const Formula& formula) { constraints_.push_back(formula); }

  /// Whether each solution of `constraints` is sure to be passed, if the outer instance is.
  [[nodiscard]] bool is_exact() const { return is_exact_; }
  /// Both grow with each call of `value`, here or on an inner instance.
  [[nodiscard]] const std::vector<std::string>& unknowns() const { return unknowns_; }
  [[nodiscard]] Formula constraints() const { return all_of(constraints_); }
  [[nodiscard]] int choices() const { return choices_; }
  /// What relates the products of all the instances that share an outermost one.
  [[nodiscard]] Formula product_laws() const;

 private:
  struct Product {
    Linear varying, result;
    Expr factor;
    Linear factor_value;
  };

  Instance& root() { return outer_ == nullptr ? *this : outer_->root(); }
  [[nodiscard]] bool varies_here(const Expr& expr) const;
  [[nodiscard]] bool is_fixed(const Expr& expr) const;
  Linear encode(const Expr& integer);
  Linear opaque(DType type);
  Linear unwrapped(const Expr& integer);
  Linear wrapped(const Linear& exact, DType type);
  Linear product(const Expr& node);
  Linear division(const Expr& node);
  Linear choice(const Formula& first_if, const Linear& first, const Formula& second_if, const Linear& second);
  Formula condition(const Expr& test, bool holds);

  Instance* outer_;
  std::map<Expr, Expr, ir::Before> bound_;  // Each variable of the path, with its value if a `Let` gives one.
  std::map<Expr, Linear, ir::Before> values_;
  std::vector<std::string> unknowns_;
  std::vector<Formula> constraints_;
  bool is_exact_ = true;
  int choices_ = 0;
  // Of the outermost instance.
  int unknowns_made_ = 0;
  int clamps_of_data_ = 0;
  std::vector<Product> products_;
};

/// Whether every integer solution of `premise` satisfies `conclusion`. False also if that is too hard to
/// tell.
bool implies(const std::vector<std::string>& unknowns, const Formula& premise, const Formula& conclusion);

}  // namespace weft::scripts
