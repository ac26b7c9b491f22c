// Opens a weights file, checks its header and checksum, and copies or maps its contents.

#include "weights_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cerrno>
#include <cstring>

#include "calls.h"
#include "weft/runtime/allocate.h"

namespace weft::aot {
namespace {

struct Descriptor {
  explicit Descriptor(const char* path) : number(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  int number;
};

// Both give null, with `errno` set, if they fail.

std::shared_ptr<const std::byte> mapped_weights(int file, size_t bytes) {
  const size_t size = WEFT_WEIGHTS_START + bytes;
  void* const mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
  if (mapped == MAP_FAILED) return nullptr;
  return {static_cast<const std::byte*>(mapped) + WEFT_WEIGHTS_START,
          [mapped, size](const std::byte*) { munmap(mapped, size); }};
}

std::shared_ptr<const std::byte> copied_weights(int file, size_t bytes) {
  Allocation memory = allocate(bytes);
  if (!memory) throw std::bad_alloc();
  for (size_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(file, memory.get() + done, bytes - done, static_cast<off_t>(WEFT_WEIGHTS_START + done));
    if (count < 0 && errno != EINTR) return nullptr;
    // The file has shrunk meanwhile, which the checksum will show.
    if (count == 0) break;
    if (count > 0) done += count;
  }
  return memory;
}

}  // namespace

std::shared_ptr<const std::byte> load_weights(const weft_model_library& library, const char* path,
                                              WeightsAccess access) {
  const auto refuse_file = [&](const std::string& reason) {
    refuse(library.signature, std::string("cannot load the weights file '") + path + "': " + reason,
           WEFT_BAD_WEIGHTS);
  };
  const Descriptor file(path);
  struct stat status = {};
  weft_weights_header header{};
  if (file.number < 0 || fstat(file.number, &status) != 0 ||
      pread(file.number, &header, sizeof(header), 0) < 0) {
    refuse_file(std::strerror(errno));
  }
  const auto size = static_cast<size_t>(status.st_size);
  const size_t wanted = WEFT_WEIGHTS_START + library.weights_bytes;
  if (std::memcmp(header.magic, WEFT_WEIGHTS_MAGIC, std::min(size, sizeof(header.magic))) != 0) {
    refuse_file("it is not a Weft weights file");
  }
  if (size >= sizeof(header) && header.version != WEFT_WEIGHTS_VERSION) {
    refuse_file("its format version is " + std::to_string(header.version) +
                ", and this program reads version " + std::to_string(WEFT_WEIGHTS_VERSION));
  }
  if (size >= sizeof(header) &&
      (header.checksum != library.weights_checksum || header.bytes != library.weights_bytes)) {
    refuse_file("it was written for another model, or by another compilation of this one");
  }
  if (size != wanted) {
    refuse_file(std::string(size < wanted ? "it is truncated" : "it is damaged") + ": it has " +
                std::to_string(size) + " bytes, not " + std::to_string(wanted));
  }

  std::shared_ptr<const std::byte> weights =
      (access == WeightsAccess::mapped ? mapped_weights : copied_weights)(file.number, header.bytes);
  if (!weights) refuse_file(std::strerror(errno));
  if (XXH3_64bits(weights.get(), header.bytes) != header.checksum)
    refuse_file("it is damaged: its checksum is wrong");
  return weights;
}

}  // namespace weft::aot
