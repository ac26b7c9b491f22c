#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

#include <algorithm>
#include <numeric>

namespace weft {

// The linker puts these at the two ends of libweft.
[[gnu::visibility("hidden")]] extern const char library_start asm("__ehdr_start");
[[gnu::visibility("hidden")]] extern const char library_end asm("_end");

namespace {

// A line of one of Weft's own operators would only mislead the user.
bool is_users(const SourceLocation& where) {
  const std::less<> before;
  return where.line() != 0 &&
         (before(where.file_name(), &library_start) || before(&library_end, where.file_name()));
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, diagonal + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string to_string(const SourceLocation& where) {
  return where.line() == 0 ? "" : fmt::format("{}:{}", where.file_name(), where.line());
}

std::string located(const SourceLocation& where, std::string_view message) {
  return is_users(where) ? fmt::format("{}: {}", to_string(where), message) : std::string(message);
}

std::string quoted_list(const std::vector<std::string>& names) {
  return names.empty() ? "none"
                       : listed(names, [](const std::string& name) { return fmt::format("'{}'", name); });
}

std::string suggestion(std::string_view name, const std::vector<std::string>& choices) {
  const auto distance = [&](const std::string& choice) { return edit_distance(name, choice); };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  if (nearest == choices.end() || 2 * distance(*nearest) > name.size()) return "";
  return fmt::format(" Did you mean '{}'?", *nearest);
}

void internal_error(std::string_view what, SourceLocation where) {
  throw InternalError(
      fmt::format("internal error at {}: {}. This is a bug in Weft.", to_string(where), what));
}

}  // namespace weft
