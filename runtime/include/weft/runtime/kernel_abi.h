#pragma once
// The boundary between generated code and the runtime. Plain C.

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// One thread's share of a context: its scratch arena, and the way to the pool and the error message.
typedef struct weft_thread weft_thread;

/// A kernel. `buffers` holds the inputs and then the outputs, dense and row-major, and `sizes` the named
/// sizes in the operator's order. Nothing is checked here. Returns 0, or else has called `weft_kernel_fail`.
typedef int32_t (*weft_kernel_function)(weft_thread* thread, void* const* buffers, const int32_t* sizes);

typedef int32_t (*weft_task)(weft_thread* thread, int32_t index, uint8_t* closure);

/// How a program lends its own threads. It calls `work(job, share)` once for each share below `shares`, on
/// any threads and in any order, and returns when all have.
typedef void (*weft_host_work)(void* job, int32_t share);
typedef void (*weft_host_parallel)(void* host, int32_t shares, weft_host_work work, void* job);

/// Runs `task` for each index, each on the `weft_thread` of the thread that takes it. Returns 0, or what a
/// failed task returned. Inside a task it runs serially.
int32_t weft_parallel_for(weft_thread* thread, weft_task task, int32_t begin, int32_t count,
                          uint8_t* closure);

/// Takes `bytes` from the thread's arena, aligned to 64. Null only if memory ran out.
void* weft_scratch_push(weft_thread* thread, int64_t bytes);

/// Gives back `memory` and all that was pushed after it. A kernel that fails does not pop. Returns 0.
int32_t weft_scratch_pop(weft_thread* thread, void* memory);

/// Records `message`, with `first` and `second` in place of "{0}" and "{1}"; "{{" stands for "{". The first
/// failure of a run is kept. Returns a status that is not 0.
int32_t weft_kernel_fail(weft_thread* thread, const char* message, int64_t first, int64_t second);

#ifdef __cplusplus
}
#endif
