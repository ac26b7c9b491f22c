#pragma once

#include <filesystem>

#include "weft/runtime/buffer.h"

namespace weft::cli {

/// A PNG or JPEG file as u8[height, width, channels], upright as a viewer shows it.
Buffer read_pixels(const std::filesystem::path& path, int64_t channels);

}  // namespace weft::cli
