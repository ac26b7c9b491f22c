#pragma once
// Runs code in a child process with limits on its time and memory.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "support/checks.h"
#include "support/sanitized.h"

namespace weft::test {

inline size_t mapped_bytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

/// `refusal`, in a process that has 10 seconds of a processor and 1 GiB of memory to spare.
inline std::string capped_refusal(const std::function<void()>& action) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return "(no pipe)";
  const pid_t child = fork();
  if (child == 0) {
    const rlim_t seconds = WEFT_SANITIZED ? 100 : 10;
    // ThreadSanitizer maps much of its own, and hangs when it cannot.
    const rlim_t bytes = mapped_bytes() + (rlim_t{WEFT_SANITIZED ? 8 : 1} << 30);
    const rlimit time{seconds, seconds}, memory{bytes, bytes};
    setrlimit(RLIMIT_CPU, &time);
    setrlimit(RLIMIT_AS, &memory);
    const auto report = [&]() noexcept { dprintf(ends[1], "%.4000s", refusal(action).c_str()); };
    report();
    _exit(0);
  }
  close(ends[1]);
  int status = 0;
  waitpid(child, &status, 0);
  std::string message(4096, '\0');
  message.resize(std::max<ssize_t>(read(ends[0], message.data(), message.size()), 0));
  close(ends[0]);
  return status == 0 ? message : "(ended with the status " + std::to_string(status) + ")";
}

}  // namespace weft::test
