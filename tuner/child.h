#pragma once
// Runs work in a child process, so that a crash or a hang cannot stop the tuner.

#include <cstdint>
#include <functional>
#include <string>

namespace weft::tuner {

struct ChildResult {
  enum class End : uint8_t { returned, died, stopped };

  End end = End::returned;
  std::string text;  ///< What `work` returned, or how its process died.
};

/// Runs `work` in a copy of this process, which is killed after `seconds`, or if this one ends.
ChildResult run_in_child(const std::function<std::string()>& work, double seconds);

}  // namespace weft::tuner
