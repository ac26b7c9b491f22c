// Calls generated libraries through their C++ headers, and checks that a warm call allocates nothing.

#include <atomic>
#include <new>
#include <vector>

#include "check.h"
#include "conv.hpp"
#include "difference.hpp"
#include "keep.hpp"
#include "lookup.hpp"

namespace {

std::atomic<int> allocations = 0;

using weft::aot::View;
static_assert(std::is_convertible_v<View<float, 2>, View<const float, 2>>);
static_assert(!std::is_convertible_v<View<const float, 2>, View<float, 2>>);
static_assert(!std::is_convertible_v<View<float, 1>, View<const float, 2>>);
static_assert(!std::is_constructible_v<View<float, 1>, int*, int>);

}  // namespace

void* operator new(size_t bytes) {
  ++allocations;
  return malloc(bytes);
}
void operator delete(void* memory) noexcept { free(memory); }
void operator delete(void* memory, size_t) noexcept { free(memory); }

void check_wrappers() {
  weft::aot::Context context;
  weft::aot::Packed packed;
  weft::aot::Model model;
  weft::aot::Workspace workspace;
  const std::vector<float> ones(32 * 32 * 9, 1);
  std::vector<float> sums(9 * 10 * 32);
  OK(weft_context_create(2, context.out()));
  OK(conv_pack(context, {ones.data(), 32, 32, 3, 3}, packed));
  OK(difference_load("difference.weft/difference.weights", model));
  OK(weft_workspace_create(model.get(), 2, workspace.out()));

  for (const bool warm : {false, true}) {
    const int before = allocations;
    const float x[] = {0, 3};
    float y[2];
    int32_t count = 0;
    int64_t positions[2];
    OK(keep_run(context, {x, 1, 2}, {y, 1, 2}, {&count, 1}));
    CHECK(y[0] == 3 && count == 1);
    OK(conv_run_packed(context, packed, {ones.data(), 1, 9, 10, 32}, {sums.data(), 1, 9, 10, 32}));
    CHECK(sums[0] > 127.9 && sums[0] < 128.1);
    OK(difference_run(workspace, {x, 2}, {ones.data(), 2}, {y, 2}, {positions, 1, 2}));
    CHECK(y[0] == -1 && y[1] == 2);
    CHECK(!warm || allocations == before);
  }
}
