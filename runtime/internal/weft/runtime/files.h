#pragma once
// Reads whole files, replaces them atomically, and makes temporary folders.

#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace weft {

/// Reads a file in pieces. Refuses with the path and the system's reason, and refuses a Git LFS pointer.
class FileReader {
 public:
  explicit FileReader(std::filesystem::path path);

  /// The next bytes, in `room`. They fill it, except at the end of the file.
  std::string_view read(std::span<char> room);

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  bool is_at_start_ = true;
};

/// All the bytes of a file, in the same way.
std::string read_file(const std::filesystem::path& path);

std::error_code write_all(int descriptor, std::string_view bytes);

/// With its parents, unless it is there.
void make_folder(const std::filesystem::path& path);

/// Replaces a file in one step: a reader sees the old bytes or the new, and a failure leaves the old. Follows
/// a symbolic link and keeps an existing file's permissions. A device or pipe is simply written to.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// As `write_file`, for files that belong together: none is replaced until all are on the disk.
void write_files(const std::map<std::filesystem::path, std::string>& files);

/// A new folder among the temporary files, which is removed with its contents.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::string& prefix = "weft-");
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace weft
