#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace weft {

/// The bytes of a file. Refuses with the path and the system's reason.
std::string read_file(const std::filesystem::path& path);

/// Replaces a file in one step: a reader sees the old bytes or the new, and a failure leaves the old. Follows
/// a symbolic link and keeps an existing file's permissions. A device or pipe is simply written to.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace weft
