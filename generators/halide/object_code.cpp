// Runs Halide's back end, and returns its output as bytes.

#include "weft/generators/object_code.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "intrinsics/vnni.h"
#include "weft/runtime/files.h"

namespace weft {
namespace {

/// Halide writes its outputs only to paths. This one is in memory, so it needs no disk and leaves nothing.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("weft", MFD_CLOEXEC)) {
    if (descriptor_ < 0) fail("cannot make a file in memory for generated code: {}", std::strerror(errno));
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

}  // namespace

std::string compile_module(const Halide::Module& module, Halide::OutputFileType kind) {
  const MemoryFile file;
  module.compile({{kind, file.path()}});
  return read_file(file.path());
}

std::string compile_together(const std::vector<NamedProgram>& programs, const Halide::Target& machine,
                             const HalidePass& pass) {
  Halide::Module all("weft", machine);
  all.set_any_strict_float(true);
  std::string names;
  for (const NamedProgram& each : programs) {
    const std::string& name = each.program.op.name();
    merge(with_halide(name, [&] { return make_module(each.program, machine, each.symbol, pass); }), all);
    names += (names.empty() ? "" : "' or '") + name;
  }
  return with_halide(names, [&] { return compile_module(all, Halide::OutputFileType::object); });
}

std::string object_code(const std::vector<NamedProgram>& programs, const Target& target) {
  return compile_together(programs, halide_target_for(programs, target));
}

}  // namespace weft
