// File access by POSIX calls. A write goes to a draft, which is then renamed over its target.

#include "weft/runtime/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <memory>
#include <random>
#include <utility>

#include "weft/runtime/fail.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr mode_t new_file_mode = 0666;  // The umask narrows it.
constexpr size_t read_chunk_bytes = 1 << 16;

std::error_code last_error() { return {errno, std::generic_category()}; }

struct Descriptor {
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  int number = -1;
};

/// The next contents of a file. Where the file system allows, they have no name until they are whole, so that
/// even a kill leaves nothing behind.
class Draft {
 public:
  explicit Draft(fs::path path) : path_(std::move(path)) {}
  ~Draft() {
    if (is_named_) unlink(name_.c_str());
  }

  void write(std::string_view bytes) {
    std::error_code error;
    const fs::file_status old = fs::status(path_, error);
    if (fs::is_other(old)) {
      require((file_.number = open(path_.c_str(), O_WRONLY | O_CLOEXEC)) >= 0);
      return write_bytes(bytes);
    }
    if (fs::is_directory(old)) refuse(std::make_error_code(std::errc::is_a_directory));
    target_ = fs::exists(old) ? fs::canonical(path_, error) : fs::absolute(path_, error);
    if (error) refuse(error);
    require(!fs::exists(old) || access(target_.c_str(), W_OK) == 0);
    open_beside_target();
    write_bytes(bytes);
    if (!fs::exists(old)) return;
    require(fchmod(file_.number, static_cast<mode_t>(old.permissions())) == 0);
    // Without this, a power cut after the rename could leave neither the old bytes nor the new.
    require(fsync(file_.number) == 0);
  }

  /// The last step that needs room on the disk.
  void finish() {
    if (file_.number < 0) return;
    if (!target_.empty() && !is_named_) {
      const std::string link = fmt::format("/proc/self/fd/{}", file_.number);
      require(is_named_ = linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) == 0);
    }
    // A network file system may report a full disk only here.
    require(close(std::exchange(file_.number, -1)) == 0);
  }

  void publish() {
    require(target_.empty() || std::rename(name_.c_str(), target_.c_str()) == 0);
    is_named_ = false;
  }

 private:
  [[noreturn]] void refuse(const std::error_code& error) const {
    fail("cannot write '{}': {}", path_.string(), error.message());
  }

  void require(bool succeeded) const {
    if (!succeeded) refuse(last_error());
  }

  void open_beside_target() {
    const fs::path folder = target_.parent_path();
    name_ = folder / fmt::format(".weft-{}-{:08x}.tmp", getpid(), std::random_device()());
    if (access("/proc/self/fd", X_OK) == 0)
      file_.number = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, new_file_mode);
    if (file_.number >= 0) return;
    file_.number = open(name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, new_file_mode);
    require(is_named_ = file_.number >= 0);
  }

  void write_bytes(std::string_view bytes) const {
    if (const std::error_code error = write_all(file_.number, bytes)) refuse(error);
  }

  fs::path path_;    ///< As the user gave it.
  fs::path target_;  ///< Empty for a device or a pipe.
  fs::path name_;
  Descriptor file_;
  bool is_named_ = false;
};

}  // namespace

FileReader::FileReader(fs::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe"), std::fclose) {
  if (!file_) fail("cannot read '{}': {}", path_.string(), last_error().message());
}

std::string_view FileReader::read(std::span<char> room) {
  const std::string_view bytes(room.data(), std::fread(room.data(), 1, room.size(), file_.get()));
  if (std::ferror(file_.get()) != 0) fail("cannot read '{}': {}", path_.string(), last_error().message());
  if (std::exchange(is_at_start_, false) && bytes.starts_with("version https://git-lfs"))
    fail("'{}' is a Git LFS pointer, not the file itself; run `git lfs pull`", path_.string());
  return bytes;
}

std::string read_file(const fs::path& path) {
  FileReader file(path);
  std::string bytes;
  std::error_code unknown_size;
  if (const auto size = fs::file_size(path, unknown_size); !unknown_size) bytes.reserve(size);
  std::array<char, read_chunk_bytes> chunk;
  for (std::string_view piece; !(piece = file.read(chunk)).empty();) bytes += piece;
  return bytes;
}

std::error_code write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return last_error();
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return {};
}

void make_folder(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path, error); error)
    fail("cannot make the folder '{}': {}", path.string(), error.message());
}

void write_file(const fs::path& path, std::string_view bytes) {
  Draft draft(path);
  draft.write(bytes);
  draft.finish();
  draft.publish();
}

void write_files(const std::map<fs::path, std::string>& files) {
  // Further drafts are closed at once, so that the process does not run out of descriptors.
  constexpr size_t most_open = 64;
  std::list<Draft> drafts;
  for (const auto& [path, bytes] : files) {
    drafts.emplace_back(path).write(bytes);
    if (drafts.size() > most_open) drafts.back().finish();
  }
  for (Draft& draft : drafts) draft.finish();
  for (Draft& draft : drafts) draft.publish();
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
