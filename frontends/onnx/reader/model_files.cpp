// Holds a descriptor for each file, and a digest of what was read from it.

#include "reader/model_files.h"

#include "weft/runtime/digest.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Some exporters write a file for each tensor.
constexpr size_t most_held = 8;

fs::path link_to(std::FILE* file) { return fmt::format("/proc/self/fd/{}", fileno(file)); }

}  // namespace

fs::path ModelFiles::path_of(const std::string& name, const std::function<fs::path()>& find) {
  if (const auto found = held_.find(name); found != held_.end()) return link_to(found->second.get());
  fs::path path = find();
  std::error_code ignored;
  const bool may_hold = are_held_ && held_.size() < most_held && fs::is_regular_file(path, ignored);
  if (std::FILE* const file = may_hold ? std::fopen(path.c_str(), "rbe") : nullptr) {
    held_[name].reset(file, std::fclose);
    if (fs::exists(link_to(file), ignored)) return path;
  }
  are_held_ = false;
  held_.clear();
  return path;
}

void ModelFiles::require_unchanged(const std::string& part, std::string_view bytes) {
  if (!are_held_) return;
  const std::string now = digest(bytes);
  if (digests_.try_emplace(part, now).first->second != now)
    fail("'{}' has been written to since it was loaded; load it again", model_.string());
}

}  // namespace weft
