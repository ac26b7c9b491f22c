// Loads the object of a kernel from one f32[8] to another, as the kernel cache does, and prints what it makes
// of 0 to 7. The test builds this for AArch64, where the compiler itself cannot be tested.

#include <cstdio>
#include <fstream>
#include <sstream>

#include "jit/object_loader.h"
#include "weft/runtime/kernel_abi.h"

int32_t weft_parallel_for(weft_thread* thread, weft_task task, int32_t begin, int32_t count,
                          uint8_t* closure) {
  for (int32_t i = 0; i < count; ++i) task(thread, begin + i, closure);
  return 0;
}

int main(int /*argc*/, char** argv) {
  std::ostringstream object;
  object << std::ifstream(argv[1]).rdbuf();
  const auto code = weft::load_object(object.str(), {argv[2]})[0];
  float x[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  float y[8] = {};
  void* const buffers[] = {x, y};
  const int32_t status =
      reinterpret_cast<weft_kernel_function>(const_cast<void*>(code.get()))(nullptr, buffers, nullptr);
  for (const float value : y) std::printf("%.9g ", value);
  return status;
}
