#pragma once
// Keeps a model's files open, so that it can be read again after they are moved, replaced or deleted.

#include <cstdio>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string_view>

namespace weft {

/// Only the first reading changes it, so later ones may run at once.
class ModelFiles {
 public:
  explicit ModelFiles(std::filesystem::path model) : model_(std::move(model)) {}

  [[nodiscard]] const std::filesystem::path& model() const { return model_; }

  /// Where to read the file that the model calls `name`: first what `find` gives, and later that same file.
  std::filesystem::path path_of(const std::string& name, const std::function<std::filesystem::path()>& find);
  /// Refuses `bytes` if the same `part` had others when it was first read.
  void require_unchanged(const std::string& part, std::string_view bytes);

  /// False if one is a pipe, say, or if there are too many to keep open.
  [[nodiscard]] bool are_held() const { return are_held_; }

 private:
  std::filesystem::path model_;
  std::map<std::string, std::shared_ptr<std::FILE>> held_;
  std::map<std::string, std::string> digests_;
  bool are_held_ = true;
};

}  // namespace weft
