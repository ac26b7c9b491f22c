#pragma once
// A stable hash for keys and checksums.

#include <string>
#include <string_view>

namespace weft {

/// XXH3's 128 bits as 32 hex digits. Tuning databases store these, so it never changes.
std::string digest(std::string_view bytes);

}  // namespace weft
