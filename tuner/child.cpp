// Forks a child for a piece of work, reads its answer from a pipe, and kills it if it takes too long.

#include "child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "timing.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft::tuner {
namespace {

// Never returns, and runs no destructor or exit handler: those belong to the parent.
[[noreturn]] void serve(const std::function<std::string()>& work, int pipe, pid_t parent) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  _exit(write_all(pipe, work()) ? 1 : 0);
}

// Whether the writer closed the pipe in time.
bool read_all(int pipe, double seconds, std::string& text) {
  const Stopwatch watch;
  while (watch.seconds() < seconds) {
    pollfd waiting{.fd = pipe, .events = POLLIN};
    const int milliseconds = static_cast<int>(std::clamp(seconds - watch.seconds(), 0.001, 1.0) * 1000);
    if (poll(&waiting, 1, milliseconds) <= 0) continue;
    std::array<char, 4096> piece{};
    const ssize_t count = read(pipe, piece.data(), piece.size());
    if (count == 0) return true;
    text.append(piece.data(), std::max<ssize_t>(count, 0));
  }
  return false;
}

}  // namespace

ChildResult run_in_child(const std::function<std::string()>& work, double seconds) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot start a trial: {}", std::strerror(errno));
  const pid_t parent = getpid();
  const pid_t child = fork();
  const int error = errno;
  if (child == 0) serve(work, ends[1], parent);
  close(ends[1]);
  ChildResult result;
  const bool in_time = child < 0 || read_all(ends[0], seconds, result.text);
  close(ends[0]);
  if (child < 0) fail("cannot start a trial: {}", std::strerror(error));

  if (!in_time) kill(child, SIGKILL);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!in_time) return {ChildResult::End::stopped, fmt::format("stopped after {:.1f} s", seconds)};
  if (WIFSIGNALED(status)) return {ChildResult::End::died, strsignal(WTERMSIG(status))};
  if (WEXITSTATUS(status) != 0 || result.text.empty()) {
    return {ChildResult::End::died, fmt::format("exit status {}", WEXITSTATUS(status))};
  }
  return result;
}

}  // namespace weft::tuner
