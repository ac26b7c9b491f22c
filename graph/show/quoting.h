#pragma once
// Names come from models, and must stay text wherever they are written.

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
