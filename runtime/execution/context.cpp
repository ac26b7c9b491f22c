// Runs kernels with a thread pool and arenas, and implements the functions that they call.

#include "weft/runtime/context.h"

#include <pthread.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <tuple>

#include "arena.h"
#include "host_threads.h"
#include "thread_pool.h"
#include "weft/runtime/error.h"
#include "weft/runtime/limits.h"

namespace weft {
namespace {

/// Changes in the child of each fork.
unsigned process_generation() {
  static unsigned generation = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

std::string fill_in(std::string_view message, int64_t first, int64_t second) {
  std::string text;
  while (!message.empty()) {
    if (message.starts_with("{0}") || message.starts_with("{1}")) {
      text += std::to_string(message[1] == '0' ? first : second);
      message.remove_prefix(3);
    } else {
      text += message.front();
      message.remove_prefix(message.starts_with("{{") ? 2 : 1);
    }
  }
  return text;
}

}  // namespace

/// What the threads of a context tell the caller about a run.
struct RunReport {
  std::atomic<const char*> message = nullptr;
  int64_t first = 0;
  int64_t second = 0;
  std::atomic<bool> arena_grew = false;
  std::atomic<bool> out_of_memory = false;
};

}  // namespace weft

struct alignas(weft::false_sharing_distance) weft_thread {
  weft::Arena arena;
  weft::RunReport* report = nullptr;
  // Both are null where loops run serially.
  weft::ThreadPool* pool = nullptr;
  weft::HostThreads* host = nullptr;
};

namespace weft {

struct Context::State {
  /// The caller has two arenas: this for the serial part of a kernel, and the first of `tasks` in parallel
  /// loops. So all of `tasks` need the same room, whichever thread takes which index.
  weft_thread serial;
  std::vector<weft_thread> tasks;
  RunReport report;
  std::unique_ptr<ThreadPool> pool;
  unsigned pool_generation = 0;

  std::unique_ptr<HostThreads> host;

  explicit State(int threads) {
    if (threads < 1 || threads > max_threads) {
      throw Error("the number of threads must be from 1 to " + std::to_string(max_threads) + ", not " +
                  std::to_string(threads));
    }
    serial.report = &report;
    if (threads > 1) tasks.resize(threads);
    for (weft_thread& thread : tasks) thread.report = &report;
  }

  ~State() { forget_pool_after_fork(); }

  std::vector<weft_thread*> handles() {
    std::vector<weft_thread*> all;
    for (weft_thread& thread : tasks) all.push_back(&thread);
    return all;
  }

  void start_pool_if_needed() {
    if (pool || host || tasks.empty()) return;
    pool_generation = process_generation();
    pool = std::make_unique<ThreadPool>(handles());
    serial.pool = pool.get();
  }

  /// A forked child has none of the pool's threads, and one of them may have held the pool's lock. So the
  /// pool can be neither used nor destroyed, and is leaked.
  void forget_pool_after_fork() {
    if (pool_generation != process_generation()) std::ignore = pool.release();
  }

  void reset_arenas() {
    serial.arena.reset(serial.arena.peak());
    size_t peak = 0;
    for (const weft_thread& thread : tasks) peak = std::max(peak, thread.arena.peak());
    for (weft_thread& thread : tasks) thread.arena.reset(peak);
    report.arena_grew = false;
  }
};

Context::Context(int threads) : state_(std::make_unique<State>(threads)) { state_->start_pool_if_needed(); }

Context::Context(int threads, weft_host_parallel parallel, void* host)
    : state_(std::make_unique<State>(threads)) {
  if (threads == 1) return;
  state_->host = std::make_unique<HostThreads>(state_->handles(), parallel, host);
  state_->serial.host = state_->host.get();
}

Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

int Context::threads() const { return std::max(1, static_cast<int>(state_->tasks.size())); }

void Context::run(weft_kernel_function kernel, void* const* buffers, const int32_t* sizes) {
  state_->forget_pool_after_fork();
  state_->start_pool_if_needed();
  const int32_t status = kernel(&state_->serial, buffers, sizes);
  RunReport& report = state_->report;
  if (status != 0 || report.arena_grew) state_->reset_arenas();
  if (status == 0) return;
  const char* const message = report.message.exchange(nullptr);
  if (message == nullptr) throw InternalError("a kernel failed without a message. This is a bug in Weft.");
  if (report.out_of_memory.exchange(false)) throw OutOfMemory(fill_in(message, report.first, report.second));
  throw Error(fill_in(message, report.first, report.second));
}

}  // namespace weft

int32_t weft_parallel_for(weft_thread* thread, weft_task task, int32_t begin, int32_t count,
                          uint8_t* closure) {
  if (thread->pool != nullptr && count > 0) return thread->pool->run(task, begin, count, closure);
  if (thread->host != nullptr && count > 0) return thread->host->run(task, begin, count, closure);
  for (int32_t i = 0; i < count; ++i) {
    if (const int32_t status = task(thread, begin + i, closure); status != 0) return status;
  }
  return 0;
}

void* weft_scratch_push(weft_thread* thread, int64_t bytes) {
  const size_t peak = thread->arena.peak();
  void* const memory = thread->arena.push(static_cast<size_t>(std::max<int64_t>(bytes, 0)));
  if (thread->arena.peak() != peak) thread->report->arena_grew.store(true, std::memory_order_relaxed);
  if (memory == nullptr) thread->report->out_of_memory = true;
  return memory;
}

int32_t weft_scratch_pop(weft_thread* thread, void* memory) {
  thread->arena.pop(memory);
  return 0;
}

int32_t weft_kernel_fail(weft_thread* thread, const char* message, int64_t first, int64_t second) {
  weft::RunReport& report = *thread->report;
  const char* none = nullptr;
  if (report.message.compare_exchange_strong(none, message)) {
    report.first = first;
    report.second = second;
  }
  return 1;
}
