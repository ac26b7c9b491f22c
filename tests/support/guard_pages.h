#pragma once
// Catches stray accesses by generated code, which sanitizers cannot see into.

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "weft/runtime/buffer.h"

namespace weft::test {

/// A copy that touches an unreadable page at its start or its end, so that a stray access is a crash.
inline Buffer fenced(const Buffer& buffer, bool at_end) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = (buffer.bytes() + page - 1) / page * page;
  auto* pages =
      static_cast<char*>(mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + page, usable, PROT_READ | PROT_WRITE);
  char* data = pages + page + (at_end ? usable - buffer.bytes() : 0);
  if (buffer.bytes() > 0) std::memcpy(data, buffer.data(), buffer.bytes());
  return Buffer::borrow(buffer.type(), data, {pages, [=](char* all) { munmap(all, usable + 2 * page); }});
}

}  // namespace weft::test
