#include "weft/runtime/files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>

#include "weft/runtime/fail.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_bytes(const fs::path& path, const char* mode, std::string_view bytes) {
  std::FILE* const file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return last_error();
  std::error_code error;
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file) != 1) error = last_error();
  if (std::fclose(file) != 0 && !error) error = last_error();
  return error;
}

std::error_code replace(const fs::path& path, const fs::file_status& old, std::string_view bytes) {
  std::error_code error;
  const fs::path target = fs::exists(old) ? fs::canonical(path, error) : path;
  if (error) return error;
  if (fs::exists(old) && access(target.c_str(), W_OK) != 0) return last_error();
  const fs::path draft =
      target.parent_path() / fmt::format(".weft-{}-{:08x}.tmp", getpid(), std::random_device()());
  error = write_bytes(draft, "wbxe", bytes);
  if (!error && fs::exists(old)) fs::permissions(draft, old.permissions(), error);
  if (!error) fs::rename(draft, target, error);
  if (error) unlink(draft.c_str());
  return error;
}

}  // namespace

std::string read_file(const fs::path& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  if (!file) fail("cannot read '{}': {}", path.string(), last_error().message());

  std::string bytes;
  std::error_code unknown_size;
  if (const auto size = fs::file_size(path, unknown_size); !unknown_size) bytes.reserve(size);
  std::array<char, 1 << 16> chunk;
  while (std::feof(file.get()) == 0) {
    const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) fail("cannot read '{}': {}", path.string(), last_error().message());
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  error = fs::is_other(old) ? write_bytes(path, "wbe", bytes) : replace(path, old, bytes);
  if (error) fail("cannot write '{}': {}", path.string(), error.message());
}

ScratchFolder::ScratchFolder(const std::string& prefix) {
  std::string name = fs::absolute(fs::temp_directory_path()) / (prefix + "XXXXXX");
  if (mkdtemp(name.data()) == nullptr) fail("cannot make the folder '{}': {}", name, last_error().message());
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace weft
