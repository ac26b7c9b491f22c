// The whole runtime of an ahead-of-time program as one unit, which the program's own compiler builds.
// It needs only the C++ standard library and xxhash.h.

#include "../core/dtype.cpp"
#include "../execution/allocate.cpp"
#include "../execution/arena.cpp"
#include "../execution/context.cpp"
#include "../execution/cpu.cpp"
#include "../execution/cpu_quota.cpp"
#include "../execution/executor.cpp"
#include "../execution/host_threads.cpp"
#include "../execution/kept_state.cpp"
#include "../execution/thread_pool.cpp"
#include "calls.cpp"
#include "kernel_calls.cpp"
#include "model_calls.cpp"
#include "weights_file.cpp"
