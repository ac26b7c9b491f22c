#pragma once
// Loads the weights of a model that was compiled ahead of time.

#include <cstddef>
#include <memory>

#include "weft/aot/library.h"

namespace weft::aot {

enum class WeightsAccess : uint8_t {
  copied,  ///< They no longer depend on the file.
  mapped,  ///< Processes share their pages.
};

/// Refuses any file but the one that was written with `library`.
std::shared_ptr<const std::byte> load_weights(const weft_model_library& library, const char* path,
                                              WeightsAccess access);

}  // namespace weft::aot
