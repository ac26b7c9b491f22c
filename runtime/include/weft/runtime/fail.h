#pragma once
// Formats and throws errors. No public header includes this one, so users do not need fmt.

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "weft/runtime/error.h"

namespace weft {

/// Whether the location is known, and outside Weft's library.
bool is_users(const SourceLocation& where);

/// "file:line", or nothing when the location is unknown.
std::string to_string(const SourceLocation& where);

/// "file:line: message", or the message alone when the location is unknown or inside Weft.
std::string located(const SourceLocation& where, std::string_view message);

/// "'a', 'b', 'c'", or "none".
std::string quoted_list(const std::vector<std::string>& names);

/// " Did you mean 'x'?" if one of `choices` is close to `name`, else nothing.
std::string suggestion(std::string_view name, const std::vector<std::string>& choices);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_at(const SourceLocation& where, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(located(where, fmt::format(format, std::forward<Args>(args)...)));
}

[[noreturn]] void internal_error(std::string_view what, SourceLocation where = SourceLocation::current());

}  // namespace weft
