#pragma once
// Lets a script tell which operand of a call recorded which statements.

#include <cstddef>
#include <cstdint>

namespace weft {

/// How far the recording of a script had come when this was made. C++ works out every argument of a call,
/// even one that a `select` will not choose; marks between the arguments tell which statements belong to
/// which.
struct RecordingMark {
  RecordingMark();

  uint64_t time = 0;  ///< Orders the marks of one call, since compilers differ in the order of arguments.
  size_t steps = 0;   ///< Recorded so far in the innermost open block.
};

}  // namespace weft
