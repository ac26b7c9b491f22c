#pragma once
// Expressions as text, with a distinct name for each variable and tensor.

#include <map>
#include <set>

#include "weft/dsl/ir.h"

namespace weft {

/// `text` between two `mark`s, escaped so that it can be told from what surrounds it.
std::string in_quotes(const std::string& text, char mark = '"');

/// `name` as it is if it looks like one, and else between backticks.
std::string printed_name(const std::string& name);

/// Prints expressions. Of two variables or tensors of one name that are alive together, the later is
/// "name#2".
class ExprPrinter {
 public:
  /// A large subtree that occurs again is printed once, as `(_1 := ...)`, and then stands as `_1`.
  std::string print(const Expr& expr);
  /// With commas between them.
  std::string print(const std::vector<Expr>& exprs);

  /// The name of a variable or a size, or of a tensor. It stays taken until it is released.
  std::string name_of(const Expr& variable);
  std::string name_of(const Tensor& tensor);
  void release(const Expr& variable);
  void release(const Tensor& tensor);

 private:
  std::map<Expr, std::string, ir::Before> variables_;
  std::map<Tensor, std::string> tensors_;
  std::set<std::string> variable_names_ = {"true", "false", "inf", "nan", "and", "or", "not"};
  std::set<std::string> tensor_names_;
};

}  // namespace weft
