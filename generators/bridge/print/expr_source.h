#pragma once
// Prints the Halide expressions that the bridge makes as C++.

#include <Halide.h>

#include "bridge/names.h"

namespace weft::bridge {

class ExprSource {
 public:
  /// The C++ variable for something of Halide's. The `kind` starts its name, so that none is a keyword.
  const std::string& variable(char kind, const std::string& halide_name);
  void alias(char kind, const std::string& halide_name, const std::string& variable) {
    variables_[kind + halide_name] = variable;
  }

  /// The shared parts are first added to `lines`, as variables.
  std::string print(const Halide::Expr& expr, std::vector<std::string>& lines);

  /// The definitions of the small functions that the text so far calls.
  [[nodiscard]] std::vector<std::string> helpers() const;

 private:
  std::string text(const Halide::Expr& expr);
  std::string operand(const Halide::Expr& expr);
  std::string call(const Halide::Internal::Call& call);
  std::string arguments(const std::vector<Halide::Expr>& args);
  template <class Node>
  std::string infix(const Halide::Expr& expr, const char* sign);

  Names names_;
  std::map<std::string, std::string> variables_;
  std::map<std::string, std::string> lets_;
  int lets_made_ = 0;
  std::map<std::string, std::string> helpers_;
  std::vector<std::string>* lines_ = nullptr;
};

std::string type_source(const Halide::Type& type);
std::string string_source(const std::string& text);

}  // namespace weft::bridge
