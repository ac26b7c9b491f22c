#pragma once
// Runs an operator in the interpreter and as a kernel, and expects the same from both.

#include "support/checks.h"
#include "weft/dsl/interpreter.h"
#include "weft/generators/jit.h"

namespace weft::test {

/// The interpreter's results. Fails the test unless the kernel with the planner's schedule agrees.
inline std::vector<Buffer> run_both_ways(const Operator& op, const std::vector<Buffer>& inputs) {
  std::vector<Buffer> interpreted = interpret(op, inputs);
  const std::vector<Buffer> compiled = jit(op)(inputs);
  for (size_t i = 0; i < interpreted.size(); ++i) {
    EXPECT_TRUE(agrees(compiled[i], interpreted[i])) << "in the kernel's output " << op.outputs()[i].name();
  }
  return interpreted;
}

/// The message with which the interpreter fails. Fails the test unless the kernel's is the same.
inline std::string fails_both_ways(const Operator& op, const std::vector<Buffer>& inputs) {
  std::string message = refusal([&] { return interpret(op, inputs); });
  EXPECT_EQ(refusal([&] { return jit(op)(inputs); }), message);
  return message;
}

template <class T>
Buffer list_of(const std::vector<T>& values) {
  return Buffer::of<T>({static_cast<int64_t>(values.size())}, values);
}

template <class T>
Buffer scalar(T value) {
  return Buffer::of<T>({}, {value});
}

/// "name.cpp:12", for the line that many below the caller's.
inline std::string line_at(int offset = 0, SourceLocation where = SourceLocation::current()) {
  const std::string file = where.file_name();
  return file.substr(file.find_last_of('/') + 1) + ":" +
         std::to_string(static_cast<int>(where.line()) + offset);
}

}  // namespace weft::test
