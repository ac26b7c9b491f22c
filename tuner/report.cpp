// Prints the result of a tuning run as a table and a plot.

#include <algorithm>

#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"
#include "weft/tuner/tuner.h"

namespace weft {
namespace {

std::string plot(const std::vector<TuningProgress>& history) {
  constexpr int width = 60;
  constexpr int height = 8;
  constexpr double highest_bottom = 0.99;  // As a share of the top, so that the plot spans at least 1%.
  if (history.size() < 2) return "";
  const double high = history.front().best_seconds;
  const double low = std::min(history.back().best_seconds, high * highest_bottom);
  const double end = history.back().seconds;
  std::vector<std::string> rows(height, std::string(width, ' '));
  auto latest = history.begin();
  for (int column = 0; column < width; ++column) {
    while (latest + 1 != history.end() && (latest + 1)->seconds * width <= end * (column + 1)) ++latest;
    const double depth = high > low ? (high - latest->best_seconds) / (high - low) : 0;
    rows[std::clamp(static_cast<int>(depth * height), 0, height - 1)][column] = '*';
  }
  std::string text = "\nbest time, as the trials estimated it\n";
  for (int row = 0; row < height; ++row) {
    const bool has_label = row == 0 || row == height - 1;
    const double seconds = row == 0 ? high : low;
    const std::string label = has_label ? fmt::format("{:.4g} ms", seconds * 1e3) : "";
    text += fmt::format("{:>12} |{}\n", label, rows[row].substr(0, rows[row].find_last_not_of(' ') + 1));
  }
  return text + fmt::format("{:>12} +{:-<{}}\n{:>15}{:>{}.0f} s spent\n", "", "", width, 0, end, width - 9);
}

}  // namespace

std::string to_string(const TuningResult& result) {
  std::string text = fmt::format("{:>10} {:>10} {:>7} {:>7} {:>6} {:>5}  {}\n", "before ms", "after ms",
                                 "speedup", "of peak", "trials", "calls", "kernel");
  for (const TunedKernel& kernel : result.kernels) {
    text += fmt::format("{:10.4f} {:10.4f} {:7.2f} {:6.0f}% {:6} {:5}  {}({})\n", kernel.before * 1e3,
                        kernel.after * 1e3, kernel.before / kernel.after,
                        100 * kernel.flops / kernel.after / result.peak_flops, kernel.trials, kernel.calls,
                        kernel.name, kernel.signature);
  }
  text += fmt::format("{:10.4f} {:10.4f} {:7.2f}  in all; the peak is {:.0f} GFLOP/s\n", result.before * 1e3,
                      result.after * 1e3, result.before / result.after, result.peak_flops / 1e9);
  const std::string outcomes = listed(result.outcomes, [](const auto& each) {
    return fmt::format("{} {}", each.second, to_string(each.first));
  });
  return text + "trials: " + (outcomes.empty() ? "none" : outcomes) + "\n" + plot(result.history);
}

}  // namespace weft
