#include "weft/runtime/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace weft {

std::optional<std::string> difference(const Buffer& actual, const Buffer& expected,
                                      const Tolerance& tolerance) {
  if (actual.type() != expected.type()) {
    return fmt::format("it is {}, not {}", to_string(actual.type()), to_string(expected.type()));
  }
  return visit_dtype(expected.dtype(), [&]<class T>(T) -> std::optional<std::string> {
    const std::span<T> got = actual.values<T>();
    const std::span<T> wanted = expected.values<T>();
    double largest = 0;
    for (const T value : wanted) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(static_cast<double>(value)));
    }
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      const auto value = static_cast<double>(wanted[i]);
      const double allowed =
          tolerance.absolute + tolerance.relative * std::abs(value) + tolerance.of_largest * largest;
      if (std::is_floating_point_v<T> && std::isfinite(value) &&
          std::abs(static_cast<double>(got[i]) - value) <= allowed)
        continue;
      return fmt::format("element {} is {}, not {}", i, +got[i], +wanted[i]);
    }
    return std::nullopt;
  });
}

}  // namespace weft
