#pragma once
// Compares a result with the expected one.

#include <optional>

#include "weft/runtime/buffer.h"

namespace weft {

/// Floats match when they differ by at most `absolute`, plus `relative` times the expected element, plus
/// `of_largest` times the largest ordinary element expected. Masks such as -1e9, and other values far above
/// the rest, are not ordinary.
struct Tolerance {
  double absolute = 0, relative = 0, of_largest = 0;
};

/// How `actual` differs from `expected`, if it does: the worst element, how many miss, and what tolerance
/// would pass. NaNs and infinities must match.
std::optional<std::string> difference(const Buffer& actual, const Buffer& expected,
                                      const Tolerance& tolerance);

}  // namespace weft
