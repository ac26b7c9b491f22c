// The part of `ScriptEditor` for the directives that mean something of their own on a script.

#include <ranges>

#include "directives/table.h"
#include "scripts/arrays.h"
#include "scripts/distribution.h"
#include "scripts/script_editor.h"

namespace weft::scripts {

bool ScriptEditor::is_loop(const Stmt& statement, const std::string& name) const {
  const auto* loop = statement.as<stmt::For>();
  return loop != nullptr && records_.contains(loop->counter) && records_.at(loop->counter).name == name;
}

TensorTest ScriptEditor::arrays_named(const std::string& name) const {
  return [this, name](const Tensor& array) { return is_named(array, script_, name); };
}

void ScriptEditor::rfactor(const Directive& directive) {
  edit({directive.names[0]}, directive, [&](LoopNest& nest) {
    nest.loops[nest.loop_position(directive.names[0], directive)].factoring = directive;
  });
}

void ScriptEditor::distribute(const Directive& directive) {
  require_loop(directive.names[0], directive);
  commit();
  Path path;
  const std::function<Stmt(const Stmt&)> search = [&](const Stmt& statement) {
    return is_loop(statement, directive.names[0]) ? distributed(path, statement, records_)
                                                  : map_inside(statement, path, search);
  };
  body_ = search(body_);
}

void ScriptEditor::join(const Directive& directive) {
  for (const std::string& name : directive.names) require_loop(name, directive);
  commit();
  const auto is_named_at = [&](size_t i) {
    return [&, i](const Stmt& each) { return is_loop(each, directive.names[i]); };
  };
  const std::optional<Stmt> joined = with_loops_joined(body_, is_named_at(0), is_named_at(1));
  if (!joined)
    refuse(directive, "'{}' does not come directly after '{}'", directive.names[1], directive.names[0]);
  body_ = *joined;
}

void ScriptEditor::cache_write(const Directive& directive) {
  const auto is_it = [&](const Access& access) {
    return arrays_named(directive.stage)(access.element->tensor);
  };
  if (std::ranges::none_of(accesses_in(body_), is_it))
    refuse(directive, "'{}' is a script; name the array that is to get a cache", script_);
  if (directive.names[0].empty()) refuse(directive, "the cache needs a name");
  unplaced_caches_.push_back(directive);
}

void ScriptEditor::compute_at(const Directive& directive) {
  const auto caching = std::ranges::find_if(unplaced_caches_, [&](const Directive& each) {
    return directive.stage == each.names[0] || directive.stage == script_ + "." + each.names[0];
  });
  if (caching == unplaced_caches_.end() || directive.names[0] != script_) {
    refuse(directive,
           "'{}' is a script or one of its arrays. Only what cache_write adds can be placed, once, and in "
           "that script",
           directive.stage);
  }
  require_loop(directive.names[1], directive);
  place_cache(*caching, directive.names[1]);
  unplaced_caches_.erase(caching);
}

void ScriptEditor::place_cache(const Directive& caching, const std::string& loop) {
  commit();
  const TensorTest is_cached = arrays_named(caching.stage);
  const std::function<Stmt(const Stmt&, const Facts&)> search = [&](const Stmt& statement,
                                                                    const Facts& facts) {
    if (!is_loop(statement, loop)) return ir::map_parts(statement, facts, std::identity(), search);
    if (find_jump(statement.as<stmt::For>()->body, true).defined())
      refuse(caching, "a break or a continue in loop '{}' would leave the cache unwritten", loop);
    return ir::map_parts(statement, facts, std::identity(), [&](const Stmt& body, const Facts& known) {
      return with_cache(body, known, is_cached, caching.names[0]);
    });
  };
  body_ = search(body_, Facts());
  const TensorTest is_cache = arrays_named(caching.names[0]);
  if (std::ranges::none_of(accesses_in(body_),
                           [&](const Access& each) { return is_cache(each.element->tensor); }))
    refuse(caching, "loop '{}' touches no array '{}' from outside it", loop, caching.stage);
  // The copy inward goes first, since it is a read of the array.
  body_ = without_dead_fills(without_dead_fills(body_, outputs_, is_cache), outputs_, is_cached);
}

void ScriptEditor::storage_order(const Directive& directive) {
  commit();
  body_ = with_storage_order(body_, arrays_named(directive.stage), directive);
}

void ScriptEditor::store_in_registers(const Directive& directive) {
  commit();
  body_ = with_registers(body_, arrays_named(directive.stage), directive);
}

}  // namespace weft::scripts
