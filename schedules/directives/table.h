#pragma once
// The table of directives: the arguments that each takes, and the function that applies it.

#include <variant>

#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"
#include "weft/schedules/refusal.h"
#include "weft/schedules/scheduled_stage.h"

namespace weft {

namespace scripts {
class ScriptEditor;
}

using LoopDirective = void(LoopEditor& editor, const Directive& directive);
using StageDirective = void(ScheduledStages& stages, const Directive& directive);

struct DirectiveForm {
  std::string_view name;
  /// Its arguments after the stage: 's' is a name, 'S' a list of names, 'n' a number, 'N' one number for each
  /// name.
  std::string_view arguments;
  /// A loop directive serves any stage. The others are for compute stages, unless the next two say more.
  /// Those that start a variant are not applied, but divide the schedule (variants.h).
  std::variant<std::monostate, LoopDirective*, StageDirective*> apply = {};
  /// What it does instead to a script, or to one of a script's arrays.
  void (scripts::ScriptEditor::*on_script)(const Directive&) = nullptr;
  bool takes_any_stage = false;
};

/// Refuses an unknown directive, and arguments that do not fit.
const DirectiveForm& form_of(const Directive& directive);

/// The names of those that a script takes.
std::vector<std::string> script_directive_names();

/// Where the item called `name` is. Refuses `directive` if there is none, and lists those that `owner` has.
template <class Items, class NameOf>
size_t position_in(const Items& items, const NameOf& name_of, const std::string& name,
                   const Directive& directive, const std::string& owner, std::string_view what) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.push_back(std::invoke(name_of, item));
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  refuse(directive, "'{}' has no {} '{}'.{} It has {}", owner, what, name, suggestion(name, names),
         quoted_list(names));
}

/// Refuses `directive` if a stage or a tensor has that name.
void require_unused(const ScheduledStages& stages, const std::string& name, const Directive& directive);

/// `order`, which lists axes of these `names`, with those that `directive` names in its order.
std::vector<size_t> reordered_axes(std::vector<size_t> order, const std::vector<std::string>& names,
                                   const Directive& directive);

namespace directives {

// loop_directives.cpp
LoopDirective split, split_into, tile, fuse, reorder, vectorize, unroll, parallel, assume_independent,
    partition, prefetch;
StageDirective unswitch, guard_tail;
// placement_directives.cpp
StageDirective compute_at, compute_root, compute_inline, bound, store_at, store_root, store_in_registers,
    storage_order, align_storage;
// staging_directives.cpp
StageDirective cache_read, cache_write, rfactor;
// operand_directives.cpp
StageDirective pack, precompute;
// tile_directives.cpp
StageDirective accumulate, register_tile, tensorize;
// script_directives.cpp
StageDirective as_compute, pack_for_script, only_for_scripts;

}  // namespace directives
}  // namespace weft
