#pragma once
// The table of directives: the arguments that each takes, and what it does to a compute stage.

#include "scheduled_stage.h"
#include "weft/runtime/fail.h"

namespace weft {

struct DirectiveForm {
  std::string_view name;
  /// Its arguments after the stage: 's' is a name, 'S' a list of names, 'n' a number, 'N' one number for each
  /// name.
  std::string_view arguments;
  void (*apply)(ScheduledStages& stages, const Directive& directive);
};

/// Refuses an unknown directive, and arguments that do not fit.
const DirectiveForm& form_of(const Directive& directive);

/// `split("y", "i", 4)`
std::string to_string(const Directive& directive);

template <class... Args>
[[noreturn]] void refuse(const Directive& directive, fmt::format_string<Args...> format, Args&&... args) {
  fail_at(directive.where, "{}: {}", to_string(directive), fmt::format(format, std::forward<Args>(args)...));
}

namespace directives {

using Apply = void(ScheduledStages& stages, const Directive& directive);

// loop_directives.cpp
Apply split, tile, fuse, reorder, vectorize, unroll, parallel, partition, unswitch, guard_tail, prefetch;
// placement_directives.cpp
Apply compute_at, compute_root, compute_inline, bound, store_at, store_root, store_in_registers,
    storage_order, align_storage;
// staging_directives.cpp
Apply cache_read, cache_write, rfactor;

}  // namespace directives
}  // namespace weft
