// Runs the system's compiler and archiver on a generated library and the runtime's source.

#include "commands/archive.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

/// Runs the tool that the environment's `variable` names, which may have flags, or else `usual`. The
/// arguments do not pass through the shell's parser.
void run_tool(const std::string& variable, const std::string& usual, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(),
                   {"sh", "-c", fmt::format("exec ${{{}:-{}}} \"$@\"", variable, usual), "weft"});
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(), [](std::string& argument) { return argument.data(); });
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, "/bin/sh", nullptr, nullptr, pointers.data(), environ) != 0 ||
      waitpid(child, &status, 0) < 0 || status != 0) {
    fail(
        "cannot make the library: ${} (by default {}) failed. Install it, name another, or use --no-archive.",
        variable, usual);
  }
}

/// Empty if the target is of this machine's family.
std::string tool_prefix(const Target& target) {
  const bool arm = is_arm(target.instructions);
  if (arm == cpu_supports(InstructionSet::neon)) return "";
  return arm ? "aarch64-linux-gnu-" : "x86_64-linux-gnu-";
}

}  // namespace

fs::path installed_tree() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

GeneratedFiles archive(GeneratedFiles files, const std::string& name, const Target& target) {
  const fs::path share = installed_tree() / "share/weft";
  const fs::path headers = share / "runtime/c_api/include";
  for (const char* header :
       {"weft/aot/runtime.h", "weft/aot/runtime.hpp", "weft/aot/dlpack.h", "weft/runtime/kernel_abi.h"})
    files[header] = read_file(headers / header);

  const ScratchFolder work;
  std::vector<std::string> members = {work / "glue.o", work / "weft_runtime.o"};
  write_file(work / (name + ".h"), files.at(name + ".h"));
  for (auto file = files.begin(); file != files.end();) {
    const bool is_part = file->first.ends_with(".o") || file->first.ends_with(".c");
    if (is_part) write_file(work / file->first, file->second);
    if (file->first.ends_with(".o")) members.push_back(work / file->first);
    file = is_part ? files.erase(file) : std::next(file);
  }

  const std::string prefix = tool_prefix(target);
  const auto compile = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"-c", "-O2", "-fPIC", "-I", headers});
    run_tool("CXX", prefix.empty() ? "c++" : prefix + "g++", arguments);
  };
  compile({"-x", "c", "-std=c99", work / (name + ".c"), "-o", members[0]});
  compile({"-std=c++20", "-fvisibility=hidden", "-I", share / "runtime/include", "-I",
           share / "runtime/internal", "-I", share / "xxhash", share / "runtime/c_api/whole.cpp", "-o",
           members[1]});
  members.insert(members.begin(), {"rcsD", work / "library.a"});
  run_tool("AR", prefix + "ar", members);
  files["lib" + name + ".a"] = read_file(work / "library.a");
  return files;
}

}  // namespace weft::cli
