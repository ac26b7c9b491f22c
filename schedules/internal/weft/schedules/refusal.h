#pragma once
// Refuses a directive, quoting it as the user wrote it.

#include "weft/runtime/fail.h"
#include "weft/schedules/schedule.h"

namespace weft {

/// `split("y", "i", 4)`
std::string to_string(const Directive& directive);

template <class... Args>
[[noreturn]] void refuse(const Directive& directive, fmt::format_string<Args...> format, Args&&... args) {
  fail_at(directive.where, "{}: {}", to_string(directive), fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace weft
