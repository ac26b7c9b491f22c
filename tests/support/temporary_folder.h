#pragma once

#include "weft/runtime/files.h"

namespace weft::test {

/// Its name has a space and a non-ASCII letter.
struct TemporaryFolder : ScratchFolder {
  TemporaryFolder() : ScratchFolder("weft tést ") {}
};

}  // namespace weft::test
