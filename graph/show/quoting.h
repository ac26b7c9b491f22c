#pragma once
// Escapes the names that come from models, so that they are never taken for markup or control characters.

#include <string>
#include <string_view>

namespace weft {

/// With control characters spelled out, such as "\x0a".
std::string one_line(std::string_view text);

/// For element content and quoted attributes.
std::string html_escaped(std::string_view text);

/// For the inside of a quoted label.
std::string dot_escaped(std::string_view text);

}  // namespace weft
