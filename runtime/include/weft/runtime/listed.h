#pragma once
// Joins items into comma-separated text.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <vector>

namespace weft {

/// The text of each item, with commas between.
template <class Items, class Text>
std::string listed(const Items& items, const Text& text) {
  std::vector<std::string> parts;
  for (const auto& item : items) parts.push_back(text(item));
  return fmt::to_string(fmt::join(parts, ", "));
}

inline std::string listed(const std::vector<std::string>& parts) {
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace weft
