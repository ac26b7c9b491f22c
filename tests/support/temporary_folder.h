#pragma once
// A place for a test's files, whose awkward name also tests the handling of paths.

#include "weft/runtime/files.h"

namespace weft::test {

/// Its name has a space and a non-ASCII letter.
struct TemporaryFolder : ScratchFolder {
  TemporaryFolder() : ScratchFolder("weft tést ") {}
};

}  // namespace weft::test
