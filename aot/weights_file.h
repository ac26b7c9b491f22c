#pragma once

#include <cstddef>
#include <memory>

#include "weft/aot/library.h"

namespace weft::aot {

/// Maps the file and gives its weights. Refuses any file but the one that was written with `library`.
std::shared_ptr<const std::byte> map_weights(const weft_model_library& library, const char* path);

}  // namespace weft::aot
