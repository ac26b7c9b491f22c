// Builds the parts of error messages: source locations, lists of names and spelling suggestions.

#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

#include <dlfcn.h>

#include <algorithm>
#include <numeric>

namespace weft {
namespace {

// The program or shared library that holds a string literal.
const link_map* binary_of(const char* literal) {
  dl_find_object found{};
  return _dl_find_object(const_cast<char*>(literal), &found) == 0 ? found.dlfo_link_map : nullptr;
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

bool is_users(const SourceLocation& where) {
  return where.line() != 0 && binary_of(where.file_name()) != binary_of(__FILE__);
}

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
  const size_t most_edits = name.size() / 2;
  if (nearest == choices.end() || distance(*nearest) > most_edits) return "";
  return fmt::format(" Did you mean '{}'?", *nearest);
}

void internal_error(std::string_view what, SourceLocation where) {
  throw InternalError(
      fmt::format("internal error at {}: {}. This is a bug in Weft.", to_string(where), what));
}

}  // namespace weft
