#pragma once
// Inputs that provoke integer overflow and saturation.

#include <array>
#include <limits>

#include "support/checks.h"

namespace weft::test {

/// Integers of which two in three are the least or the greatest of their type, often several in a row.
inline Buffer extreme_buffer(const TensorType& type, unsigned seed) {
  std::mt19937_64 random(seed);
  const Buffer buffer(type);
  visit_dtype(type.dtype, [&]<class T>(T) {
    for (T& value : buffer.values<T>()) {
      const std::array<T, 3> choices = {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max(),
                                        static_cast<T>(random())};
      value = choices.at(random() % choices.size());
    }
  });
  return buffer;
}

}  // namespace weft::test
