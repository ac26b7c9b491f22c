#pragma once
// Expressions, statements, operators and loops as text.

#include <string>

namespace weft {

class Expr;
class Operator;
class Stmt;
struct LoopProgram;
struct TensorSpec;

// The text is stable and exact: two values that print alike compute the same.
std::string to_string(const Expr& expr);
std::string to_string(const TensorSpec& spec);  ///< "x: f32[n, 3]"
std::string to_string(const Stmt& statement);
std::string to_string(const Operator& op);
std::string to_string(const LoopProgram& program);

}  // namespace weft
