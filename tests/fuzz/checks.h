#pragma once
// What the programs that check folders of models share. Linking it puts kernels' scratch between guard pages.

#include <filesystem>
#include <vector>

#include "weft/runtime/buffer.h"

namespace weft::test {

/// Which side of a buffer touches its guard page.
inline bool fence_at_end = true;

/// Fails unless the outputs agree within the bounds of `weft check`.
void require_same(const char* who, const std::vector<Buffer>& actual, const std::vector<Buffer>& expected);

/// Prints each folder whose check throws, and gives the program's exit status.
int check_each(const std::vector<std::filesystem::path>& folders,
               void (*check)(const std::filesystem::path&));

}  // namespace weft::test
