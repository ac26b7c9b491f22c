#pragma once
// The flags that subcommands share.

#include "command.h"
#include "weft/generators/kernel_cache.h"
#include "weft/graph/plugin.h"
#include "weft/schedules/tuning_database.h"

namespace weft::cli {

class PluginFlags {
 public:
  Flags flags();
  [[nodiscard]] Extensions load() const;

 private:
  std::vector<std::string> libraries_;
};

/// What the flags come to.
struct Settings {
  Extensions extensions;
  CompileOptions options;
  std::string target_name;  ///< As the user spelled it.
};

class CompileFlags {
 public:
  Flags flags();
  /// Refuses a wrong choice of passes at once. Progress goes to the standard error, if that is a terminal.
  [[nodiscard]] Settings settings() const;
  /// Without the database, which the tuner reads itself, and without the cache.
  [[nodiscard]] Settings settings_for_tuning() const;
  [[nodiscard]] const std::string& database() const { return database_; }
  /// For code that runs elsewhere: `--target` is a list with commas.
  [[nodiscard]] std::vector<Settings> settings_for_each_target() const;

 private:
  [[nodiscard]] Settings settings_for(Extensions extensions, const std::string& target,
                                      int usual_threads) const;
  [[nodiscard]] TuningDatabase load_database() const;
  [[nodiscard]] Settings with_database(Settings settings, const TuningDatabase& database) const;

  PluginFlags plugins_;
  std::optional<int> threads_, level_;
  std::string target_ = "host", database_;
  std::vector<std::string> disabled_, required_;
  bool time_passes_ = false, print_passes_ = false, diff_passes_ = false, no_cache_ = false;
};

/// The user's kernel cache, bounded by WEFT_CACHE_MB.
std::optional<KernelCache> user_cache();

/// Tells the user, on the standard error.
void note(const std::string& text);

}  // namespace weft::cli
