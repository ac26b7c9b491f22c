#pragma once
// Decodes image files.

#include <filesystem>

#include "weft/runtime/buffer.h"

namespace weft::cli {

struct Image {
  Buffer pixels;    ///< u16[height, width, channels]
  int white = 255;  ///< 65535 if the file has 16 bits.
};

/// A PNG or JPEG file with red, green, blue and alpha, upright as a viewer shows it.
Image read_image(const std::filesystem::path& path);

}  // namespace weft::cli
