// Replaces or hooks the C library's allocator, to count its calls.

#include "graph/allocations.h"

#include <atomic>
#include <cerrno>

#include "support/sanitized.h"

namespace {

std::atomic<size_t> count = 0;

}  // namespace

size_t weft::test::allocations() { return count; }

extern "C" {

#if WEFT_SANITIZED

void __sanitizer_malloc_hook(const volatile void* /*memory*/, size_t /*bytes*/) { ++count; }

#else

// A program's own definitions take the place of the C library's, for every library that it loads.
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t items, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) { return ++count, __libc_malloc(bytes); }
void* calloc(size_t items, size_t bytes) { return ++count, __libc_calloc(items, bytes); }
void* realloc(void* memory, size_t bytes) { return ++count, __libc_realloc(memory, bytes); }
void* aligned_alloc(size_t alignment, size_t bytes) { return ++count, __libc_memalign(alignment, bytes); }

int posix_memalign(void** memory, size_t alignment, size_t bytes) {
  *memory = aligned_alloc(alignment, bytes);
  return *memory == nullptr ? ENOMEM : 0;
}

#endif
}
