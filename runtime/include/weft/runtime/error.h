#pragma once
// The exceptions that Weft throws, and the callback for its warnings.

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

namespace weft {

/// Where in the user's program something was written. Line 0 means unknown.
class SourceLocation {
 public:
  constexpr SourceLocation() = default;

  /// As a default argument, the place of the call. Another language gives its own `file`, which must last.
  static constexpr SourceLocation current(const char* file = __builtin_FILE(),
                                          uint32_t line = __builtin_LINE()) {
    SourceLocation where;
    where.file_ = file;
    where.line_ = line;
    return where;
  }

  [[nodiscard]] constexpr const char* file_name() const { return file_; }
  [[nodiscard]] constexpr uint32_t line() const { return line_; }

 private:
  const char* file_ = "";
  uint32_t line_ = 0;
};

/// A mistake in what the user gave us, described in the user's terms.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bug in Weft. Not an `Error`, so that code which skips refused input cannot hide one.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// Receives a message for each problem that was corrected or ignored.
using Warn = std::function<void(const std::string& warning)>;

}  // namespace weft
