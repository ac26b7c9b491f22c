// The whole runtime of an ahead-of-time program as one unit, which the program's own compiler builds.
// It needs only the C++ standard library and xxhash.h.

#include "../runtime/allocate.cpp"
#include "../runtime/arena.cpp"
#include "../runtime/context.cpp"
#include "../runtime/cpu.cpp"
#include "../runtime/cpu_quota.cpp"
#include "../runtime/dtype.cpp"
#include "../runtime/thread_pool.cpp"
#include "calls.cpp"
#include "kernel_calls.cpp"
#include "model_calls.cpp"
#include "weights_file.cpp"
