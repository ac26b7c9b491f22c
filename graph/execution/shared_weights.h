#pragma once
// Finds the weights that another model, which is still alive, has made in the same way.

#include <map>
#include <mutex>

#include "weft/graph/program.h"

namespace weft {

class SharedWeights {
 public:
  /// For each constant, a digest of its elements or of how they are made.
  static std::vector<std::string> origins_of(const Program& program);

  [[nodiscard]] std::optional<Buffer> find(const std::string& origin);
  /// Gives the handle to use in place of `weights`, which can be found while a copy of that handle lives.
  [[nodiscard]] Buffer add(const std::string& origin, const Buffer& weights);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Buffer>> known_;
};

}  // namespace weft
