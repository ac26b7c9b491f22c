// Compares outputs, reports failing folders, and gives kernels their scratch beside guard pages.

#include "checks.h"

#include <algorithm>
#include <iostream>

#include "support/guard_pages.h"
#include "weft/runtime/difference.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/kernel_abi.h"

namespace weft::test {
namespace {

// What each thread's kernel has taken as scratch.
thread_local std::vector<Buffer> scratch;

}  // namespace

void require_same(const char* who, const std::vector<Buffer>& actual, const std::vector<Buffer>& expected) {
  if (actual.size() != expected.size())
    fail("{} gives {} outputs, not {}", who, actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (const auto how =
            difference(actual[i], expected[i], {.absolute = 1e-7, .relative = 1e-3, .of_largest = 1e-5}))
      fail("output {} of {} is wrong: {}", i, who, *how);
  }
}

int check_each(const std::vector<std::filesystem::path>& folders,
               void (*check)(const std::filesystem::path&)) {
  int status = 0;
  for (const std::filesystem::path& folder : folders) {
    try {
      check(folder);
    } catch (const std::exception& error) {
      std::cout << "FAIL " << folder.string() << ": " << error.what() << '\n';
      status = 1;
    }
  }
  return status;
}

}  // namespace weft::test

// A program's own definitions take the place of those in a shared library.
void* weft_scratch_push(weft_thread* /*thread*/, int64_t bytes) {
  using namespace weft;
  constexpr int64_t alignment = 64;  // As the real arena gives.
  const Buffer aligned(u8, {(std::max<int64_t>(bytes, 0) + alignment - 1) / alignment * alignment});
  return test::scratch.emplace_back(test::fenced(aligned, test::fence_at_end)).data();
}

int32_t weft_scratch_pop(weft_thread* /*thread*/, void* memory) {
  auto& taken = weft::test::scratch;
  taken.erase(std::ranges::find(taken, memory, &weft::Buffer::data), taken.end());
  return 0;
}
