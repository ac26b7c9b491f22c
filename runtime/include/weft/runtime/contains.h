#pragma once
// C++23's `std::ranges::contains`.

#include <algorithm>
#include <functional>

namespace weft {

template <std::ranges::input_range Items, class Value, class Projection = std::identity>
bool contains(const Items& items, const Value& value, Projection projection = {}) {
  return std::ranges::find(items, value, projection) != std::ranges::end(items);
}

}  // namespace weft
