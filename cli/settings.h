#pragma once
// The flags that subcommands share.

#include "command.h"
#include "weft/graph/plugin.h"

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
};

class CompileFlags {
 public:
  Flags flags();
  /// Refuses a wrong choice of passes at once. Progress goes to the standard error, if that is a terminal.
  [[nodiscard]] Settings settings() const;

 private:
  PluginFlags plugins_;
  std::optional<int> threads_, level_;
  std::string target_ = "host";
  std::vector<std::string> disabled_, required_;
  bool time_passes_ = false, print_passes_ = false, diff_passes_ = false;
};

/// Tells the user, on the standard error.
void note(const std::string& text);

}  // namespace weft::cli
