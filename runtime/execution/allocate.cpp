// Takes small blocks from the heap, and maps large ones on huge pages.

#include "weft/runtime/allocate.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace weft {
namespace {

// mmap aligns only to small pages, so this maps more than is needed and gives back both ends.
std::byte* map_huge_pages(size_t bytes) {
  void* const mapped =
      mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t lead = round_up(address, huge_page) - address;
  std::byte* const memory = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(memory + bytes, huge_page - lead);
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

}  // namespace

void ReleaseMemory::operator()(std::byte* memory) const {
  if (bytes >= huge_page) {
    munmap(memory, bytes);
  } else {
    std::free(memory);
  }
}

Allocation allocate(size_t bytes) {
  bytes = round_up(std::max(bytes, cache_line), cache_line);
  if (bytes >= huge_page) {
    bytes = round_up(bytes, static_cast<size_t>(sysconf(_SC_PAGESIZE)));
    return {map_huge_pages(bytes), {bytes}};
  }
  Allocation memory(static_cast<std::byte*>(std::aligned_alloc(cache_line, bytes)), {bytes});
  if (memory) std::memset(memory.get(), 0, bytes);
  return memory;
}

}  // namespace weft
