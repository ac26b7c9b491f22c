#pragma once
// Guards against JSON that nests too deeply, or whose numbers do not fit in an int.

#include <nlohmann/json.hpp>

#include "weft/runtime/fail.h"
#include "weft/runtime/limits.h"

namespace weft {

/// Call this right after parsing: nlohmann::json parses any depth, but copies and prints by recursion.
inline void refuse_deep_nesting(const nlohmann::json& json, size_t depth = 1) {
  if (!json.is_structured()) return;
  if (depth > max_nesting) fail("its brackets nest more than {} deep", max_nesting);
  for (const nlohmann::json& part : json) refuse_deep_nesting(part, depth + 1);
}

/// nlohmann::json would convert any number, and let one that is too large wrap.
inline int to_int(const nlohmann::json& number) {
  if (!number.is_number_integer() || number.get<double>() != number.get<int>()) {
    fail("its numbers must be 32-bit integers");
  }
  return number;
}

}  // namespace weft
