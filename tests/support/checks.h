#pragma once
// Random inputs, and matchers for results and error messages.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>
#include <string>

#include "weft/runtime/buffer.h"
#include "weft/runtime/error.h"

namespace weft::test {

/// Floats in [-1, 1); integers in [-100, 100] or [0, 100].
inline Buffer random_buffer(const TensorType& type, unsigned seed = 1) {
  std::mt19937 random(seed);
  const Buffer buffer(type);
  visit_dtype(type.dtype, [&]<class T>(T) {
    for (T& value : buffer.values<T>()) {
      if constexpr (HalfElement<T>) {
        value = T(std::uniform_real_distribution<float>(-1, 1)(random));
      } else if constexpr (std::is_floating_point_v<T>) {
        value = std::uniform_real_distribution<T>(-1, 1)(random);
      } else {
        const int high = std::is_same_v<T, bool> ? 1 : 100;
        value =
            static_cast<T>(std::uniform_int_distribution<int>(std::is_signed_v<T> ? -100 : 0, high)(random));
      }
    }
  });
  return buffer;
}

/// Integers, NaNs and infinities must match; other floats within `tolerance` of the largest finite one
/// expected.
inline testing::AssertionResult agrees(const Buffer& actual, const Buffer& expected,
                                       double tolerance = 1e-5) {
  if (actual.type() != expected.type()) {
    return testing::AssertionFailure() << to_string(actual.type()) << ", not " << to_string(expected.type());
  }
  return visit_dtype(expected.dtype(), [&]<class T>(T) {
    const std::span<T> got = actual.values<T>();
    const std::span<T> wanted = expected.values<T>();
    double largest = 0;
    for (const T value : wanted) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(static_cast<double>(value)));
    }
    for (size_t i = 0; i < got.size(); ++i) {
      const double error = std::abs(static_cast<double>(got[i]) - static_cast<double>(wanted[i]));
      const bool close = is_float(dtype_of<T>()) && error <= tolerance * largest;
      if (got[i] != wanted[i] && !close && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
        return testing::AssertionFailure() << "element " << i << " is " << +got[i] << ", not " << +wanted[i];
      }
    }
    return testing::AssertionSuccess();
  });
}

/// The message of the `Error` that `action` throws.
template <class Action>
std::string refusal(const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const Error& error) {
    return error.what();
  }
  return "(not refused)";
}

/// The number in the environment variable `name`, by which a property test can be made to run longer.
inline unsigned setting(const char* name, unsigned usual) {
  const char* text = std::getenv(name);
  return text == nullptr ? usual : std::stoul(text);
}

/// Matches text that has all of `parts`.
template <class... Parts>
auto says(const Parts&... parts) {
  return testing::AllOf(testing::HasSubstr(parts)...);
}

}  // namespace weft::test
