#pragma once
// Reads and writes NumPy's .npy files.

#include <filesystem>

#include "weft/runtime/buffer.h"

namespace weft {

/// Reads a NumPy array file of any format version, memory order and byte order.
Buffer load_npy(const std::filesystem::path& path);

/// The bytes of a NumPy array file.
std::string to_npy(const Buffer& buffer);

/// Writes a NumPy array file, whole or not at all.
void save_npy(const std::filesystem::path& path, const Buffer& buffer);

}  // namespace weft
