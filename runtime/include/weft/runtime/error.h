#pragma once
// The exceptions that Weft throws, and the callback for its warnings.

#include <functional>
#include <source_location>
#include <stdexcept>
#include <string>

namespace weft {

/// Where in the user's program something was written. Line 0 means unknown.
using SourceLocation = std::source_location;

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
