#pragma once
// What the C functions that Python benchmarks call have in common.

#include <exception>
#include <string>

namespace weft::bench {

/// Null, or the message of what `action` threw.
template <class Action>
const char* guarded(const Action& action) {
  static std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace weft::bench
