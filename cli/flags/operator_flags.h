#pragma once
// One operator in place of a model. Every subcommand that takes `--op` reads its flags in this way.

#include "flags/settings.h"

namespace weft::cli {

class OperatorFlags {
 public:
  /// `--op`, `--attr` and `--size`.
  Flags flags();
  Flag schedule_flag();

  /// Empty if the subcommand works on `model`. Refuses both, neither, and an operator's flags with a model.
  [[nodiscard]] const std::string& name_unless(const std::string& model) const;

  /// What `--size` gives, which is for models too.
  [[nodiscard]] std::map<std::string, int64_t> likely_sizes() const;

  /// The operator for inputs of these types, which also fix its named sizes.
  [[nodiscard]] Operator make(const Extensions& extensions,
                              const std::map<std::string, SymbolicType>& inputs) const;

  /// The schedule that is asked for, for one of `targets` targets. Without one, a database or a recipe
  /// decides.
  [[nodiscard]] std::optional<Schedule> schedule(const Operator& op, const Settings& settings,
                                                 size_t position = 0, size_t targets = 1) const;

 private:
  std::string name_;
  std::vector<std::string> attributes_, schedules_, sizes_, gradients_;
};

}  // namespace weft::cli
