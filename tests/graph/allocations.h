#pragma once
// Lets a test show that some code allocates nothing.

#include <cstddef>

namespace weft::test {

/// How often any thread of this program has asked for heap memory.
size_t allocations();

}  // namespace weft::test
