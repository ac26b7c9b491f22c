// Compares two buffers within a tolerance, and describes the worst mismatch.

#include "weft/runtime/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace weft {
namespace {

// A mask such as -1e4 or -3.4e38 stands at least this far above the values that it sits among.
constexpr double outlier_gap = 1000;
// Of normally distributed values, the largest of a billion is nine times the median.
constexpr double widest_spread = 16;

struct Octave {
  size_t count = 0;
  double largest = 0;
};

/// The largest finite magnitude that is not an outlier. A value of at most 1 is never an outlier, since the
/// values far below it may just be noise around zero.
template <class T>
double ordinary_magnitude(std::span<T> values) {
  std::map<int, Octave> octaves;
  for (const T value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    Octave& octave = octaves[std::ilogb(value)];
    octave = {octave.count + 1, std::max<double>(octave.largest, std::abs(value))};
  }
  Octave ordinary;
  for (const auto& [exponent, octave] : octaves) {
    if (ordinary.count > 0 && octave.largest > outlier_gap * std::max(ordinary.largest, 1.0)) break;
    ordinary = {ordinary.count + octave.count, octave.largest};
  }
  size_t seen = 0;
  for (const auto& [exponent, octave] : octaves) {
    seen += octave.count;
    const bool reached_median = 2 * seen >= ordinary.count;
    if (!reached_median) continue;
    // If all values but zeros are huge and alike, they are a mask, and 1 serves as the magnitude.
    const bool is_lone_mask = octaves.size() == 1 && octave.largest > outlier_gap;
    return is_lone_mask ? 1 : std::min(ordinary.largest, std::max(widest_spread * octave.largest, 1.0));
  }
  return 0;
}

/// Two results that agree in f32 may still round to neighbouring halves.
template <class T>
constexpr double last_place = HalfElement<T> ? (dtype_of<T>() == f16 ? 0x1p-10 : 0x1p-7) : 0;

struct Misses {
  size_t count = 0;
  size_t worst = 0;
  double worst_error = -1;
  double absolute_needed = 0;

  void add(size_t index, double error, double relative_allowance) {
    ++count;
    absolute_needed = std::max(absolute_needed, error - relative_allowance);
    if (error <= worst_error) return;
    worst = index;
    worst_error = error;
  }
};

/// Rounded up to two digits, so that what is printed is enough.
double rounded_up(double value) {
  const double unit = std::pow(10, std::floor(std::log10(value)) - 1);
  return (std::floor(value / unit) + 1) * unit;
}

template <class T>
std::optional<std::string> compare(std::span<T> got, std::span<T> wanted, const Tolerance& tolerance) {
  double floor = tolerance.absolute;
  constexpr bool is_real = is_float(dtype_of<T>());
  if constexpr (is_real) {
    if (tolerance.of_largest > 0) floor += tolerance.of_largest * ordinary_magnitude(wanted);
  }
  Misses misses;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const auto value = static_cast<double>(wanted[i]);
    const double error = std::abs(static_cast<double>(got[i]) - value);
    const double relative_allowance = (tolerance.relative + last_place<T>)*std::abs(value);
    if (!std::isfinite(error)) {
      misses.add(i, INFINITY, 0);
    } else if (!is_real || error > floor + relative_allowance) {
      misses.add(i, error, relative_allowance);
    }
  }
  if (misses.count == 0) return std::nullopt;

  std::string text = fmt::format("element {} is {}, not {}. {} of {} elements miss", misses.worst,
                                 +got[misses.worst], +wanted[misses.worst], misses.count, got.size());
  if (!std::isfinite(misses.worst_error)) return text + ", and no tolerance would pass";
  text += fmt::format(", and the worst error is {:.3g}", misses.worst_error);
  if (!is_real) return text + "; integers must be equal";
  return text +
         fmt::format("; an absolute tolerance of {:.2g} would pass", rounded_up(misses.absolute_needed));
}

}  // namespace

std::optional<std::string> difference(const Buffer& actual, const Buffer& expected,
                                      const Tolerance& tolerance) {
  if (actual.type() != expected.type()) {
    return fmt::format("it is {}, not {}", to_string(actual.type()), to_string(expected.type()));
  }
  return visit_dtype(expected.dtype(), [&]<class T>(T) {
    return compare(actual.values<T>(), expected.values<T>(), tolerance);
  });
}

}  // namespace weft
