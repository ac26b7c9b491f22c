#pragma once
// Keeps machine code on disk from one run of a program to the next.

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>

#include "weft/generators/jit.h"

namespace weft {

/// A folder of compiled kernels, which threads and processes may share. It can only save time: an entry that
/// is missing or damaged is compiled again, and one that cannot be written is not kept.
class KernelCache {
 public:
  static constexpr uint64_t default_max_bytes = uint64_t{128} << 20;

  /// Beyond `max_bytes`, the entries that were used longest ago are removed.
  explicit KernelCache(std::filesystem::path folder, uint64_t max_bytes = default_max_bytes);

  /// "weft" in $XDG_CACHE_HOME, or else in ~/.cache. Nothing if the user has neither.
  static std::optional<KernelCache> of_user(uint64_t max_bytes = default_max_bytes);

  /// As `jit`, but the code is loaded from the folder if it is there, and kept there if not.
  [[nodiscard]] Kernel jit(const LoopProgram& program, const Target& target = Target::host()) const;

  /// The same for an operator that is not lowered yet. If its code is in the folder, it never is.
  [[nodiscard]] Kernel lower_and_jit(const Operator& op, const Schedule& schedule,
                                     const Target& target = Target::host()) const;

  // The store under those: object code by the name of a function in it.
  [[nodiscard]] std::optional<std::string> find(const std::string& symbol) const;
  void keep(const std::string& symbol, const std::string& code) const;

  struct Usage {
    size_t entries = 0;
    uint64_t bytes = 0;
  };

  [[nodiscard]] Usage usage() const;
  /// Removes the entries, and nothing else that is in the folder.
  void clear() const;

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] uint64_t max_bytes() const { return max_bytes_; }

 private:
  [[nodiscard]] Kernel kernel_for(const std::string& symbol, const Operator& op, const Target& target,
                                  const std::function<LoopProgram()>& loops) const;
  void trim() const;

  std::filesystem::path folder_;
  uint64_t max_bytes_;
  /// What may be added before the folder is measured again. Copies share it.
  std::shared_ptr<std::atomic<int64_t>> allowance_ = std::make_shared<std::atomic<int64_t>>(0);
};

}  // namespace weft
