// The legality of loop directives on a script. A reordering is checked as it is made. Loop kinds are checked
// at the end, since whether iterations are independent depends on which loops have come to stand around them.

#include "scripts/script_editor.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "dependences/dependences.h"
#include "directives/table.h"
#include "scripts/band.h"
#include "scripts/fills.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/listed.h"

namespace weft::scripts {
namespace {

using Names = LoopNest::Names;

Names names_of(const LoopNest& nest) {
  Names names;
  for (const Loop& loop : nest.loops) names.push_back(loop.name);
  return names;
}

const char* wish_for(LoopKind kind) {
  if (kind == LoopKind::parallel) return "be parallel";
  return kind == LoopKind::vectorized ? "be vectorized" : "be unrolled";
}

[[noreturn]] void refuse_kind(const Loop& loop, const std::string& script, const IllegalEdit& illegal) {
  fail_at(loop.kind_directive.where, "loop '{}' of script '{}' cannot {}: {}", loop.name, script,
          wish_for(loop.kind), illegal.reason);
}

const stmt::For* vector_loop_around(const Path& path) {
  for (const Enclosure& around : path) {
    const auto* loop = around.statement.as<stmt::For>();
    if (loop != nullptr && loop->kind == LoopKind::vectorized) return loop;
  }
  return nullptr;
}

/// The script as it stands, in the form that dependence tests read.
struct Analysis {
  Stmt body;
  std::map<const Band*, std::vector<Expr>> counters;  ///< Fewer than its loops if the band never runs.

  /// Calls `visitor` with the loop that has `counter`, unless that never runs.
  void at_loop(const Expr& counter, const std::function<void(const Path&, const Stmt&)>& visitor) const {
    Path path;
    const std::function<Stmt(const Stmt&)> search = [&](const Stmt& statement) {
      const auto* loop = statement.as<stmt::For>();
      if (loop == nullptr || loop->counter.node() != counter.node())
        return map_inside(statement, path, search);
      visitor(path, statement);
      return statement;
    };
    if (body.defined()) search(body);
  }
};

class ScriptEditor : public LoopEditor {
 public:
  explicit ScriptEditor(const Stage& stage) : script_(stage.name), body_(without_dead_fills(stage)) {}

  void edit(const Names& loops, const Directive& directive,
            const std::function<void(LoopNest&)>& change) override {
    const Names known = loop_names(bands_in(body_));
    for (const std::string& name : loops)
      static_cast<void>(position_in(known, std::identity(), name, directive, script_, "loop"));
    try {
      if (!edit_inside(body_, loops, change)) throw IllegalEdit{"the loops are not inside each other"};
    } catch (const IllegalEdit& illegal) {
      refuse(directive, "{}", illegal.reason);
    }
  }

  Stmt finish() {
    const Analysis analysis = analyzed();
    for (const Band* band : bands_in(body_)) {
      const std::vector<Expr>& counters = analysis.counters.at(band);
      for (size_t i = 0; i < counters.size(); ++i)
        check_kind(*band, band->nest().loops[i], counters[i], analysis);
    }
    return lowered(body_, false);
  }

 private:
  /// Null unless `statement` is a loop that the user wrote.
  Band* band_at(const Stmt& statement) {
    const auto* loop = statement.as<stmt::For>();
    if (loop == nullptr || is_fill(statement)) return nullptr;
    return &bands_.try_emplace(loop, statement, script_).first->second;
  }

  /// Outer ones first.
  std::vector<Band*> bands_in(const Stmt& outermost) {
    std::vector<Band*> found;
    const std::function<Stmt(const Stmt&)> search = [&](const Stmt& statement) {
      Band* const band = band_at(statement);
      if (band == nullptr)
        return statement.defined() ? ir::map_parts(statement, std::identity(), search) : statement;
      found.push_back(band);
      search(band->body());
      return statement;
    };
    search(outermost);
    return found;
  }

  static Names loop_names(const std::vector<Band*>& bands) {
    Names names;
    for (const Band* band : bands) {
      for (const Loop& loop : band->nest().loops) {
        if (!contains(names, loop.name)) names.push_back(loop.name);
      }
    }
    return names;
  }

  // Edits each band that has one of `loops` and has the others in or inside it. Returns whether any did.
  bool edit_inside(const Stmt& statement, const Names& loops, const std::function<void(LoopNest&)>& change) {
    bool has_edited = false;
    const std::vector<Band*> bands = bands_in(statement);
    for (Band* band : bands | std::views::reverse) {
      const auto is_here = [&](const std::string& name) { return band->nest().has_loop(name); };
      if (std::ranges::none_of(loops, is_here)) continue;
      const Names inside = loop_names(bands_in(band->body()));
      if (!std::ranges::all_of(
              loops, [&](const std::string& name) { return is_here(name) || contains(inside, name); }))
        continue;
      while (!std::ranges::all_of(loops, is_here)) join_next(*band);
      edit_band(*band, change);
      has_edited = true;
    }
    return has_edited;
  }

  void join_next(Band& band) {
    std::vector<Stmt> between;
    Stmt next = band.body();
    for (; band_at(next) == nullptr; next = guarded_body(next)) {
      if (!guarded_body(next).defined()) {
        throw IllegalEdit{fmt::format(
            "loop '{}' holds more than the next loop. Loops can trade places or merge only if nothing else "
            "stands between them",
            band.nest().loops.back().name)};
      }
      between.push_back(next);
    }
    band.join(between, *band_at(next));
  }

  void edit_band(Band& band, const std::function<void(LoopNest&)>& change) {
    Band edited = band;
    edited.edit(change);
    const Names before = names_of(band.nest());
    const Names after = names_of(edited.nest());
    if (before != after && std::ranges::is_permutation(before, after)) check_reordering(band, after);
    band = edited;
  }

  void check_reordering(const Band& band, const Names& order) {
    const Analysis analysis = analyzed();
    const std::vector<Expr>& before = analysis.counters.at(&band);
    if (before.size() < order.size()) return;
    std::vector<Expr> after;
    for (const std::string& name : order) after.push_back(before[band.nest().loop_position(name, {})]);
    analysis.at_loop(before[0], [&](const Path& path, const Stmt& loop) {
      if (const auto conflict = conflict_on_reordering(path, loop, before, after))
        throw IllegalEdit{to_string(*conflict) + ", and their order would change"};
    });
  }

  void check_kind(const Band& band, const Loop& loop, const Expr& counter, const Analysis& analysis) const {
    if (loop.kind != LoopKind::parallel && loop.kind != LoopKind::vectorized) return;
    try {
      analysis.at_loop(counter, [&](const Path& path, const Stmt& statement) {
        require_independent_iterations(band, loop, path, statement);
      });
    } catch (const IllegalEdit& illegal) {
      refuse_kind(loop, script_, illegal);
    }
  }

  void require_independent_iterations(const Band& band, const Loop& loop, const Path& path,
                                      const Stmt& statement) const {
    if (const stmt::For* outer = vector_loop_around(path))
      throw IllegalEdit{fmt::format("it is inside the vectorized loop '{}'", outer->counter->name)};
    band.require_no_break();
    const std::optional<Conflict> conflict =
        conflict_between_iterations(path, statement, loop.is_assumed_independent);
    if (!conflict) return;
    const std::string advice = fmt::format(
        ". Weft cannot tell which elements those are. If no two iterations ever meet, say so with "
        "assume_independent(\"{}\", \"{}\")",
        script_, loop.name);
    throw IllegalEdit{to_string(*conflict) + (conflict->depends_on_data ? advice : "")};
  }

  Analysis analyzed() {
    Analysis analysis;
    const std::function<Stmt(const Stmt&)> build = [&](const Stmt& statement) {
      if (const Band* band = band_at(statement)) {
        const Stmt body = build(band->body());
        return band->for_analysis(body, analysis.counters[band] = {});
      }
      return statement.defined() ? ir::map_parts(statement, std::identity(), build) : statement;
    };
    analysis.body = build(body_);
    return analysis;
  }

  Stmt lowered(const Stmt& statement, bool is_in_vector) {
    if (!statement.defined()) return {};
    if (is_fill(statement)) return is_in_vector ? statement : vectorized_fill(statement);
    const Band* band = band_at(statement);
    if (band == nullptr)
      return ir::map_parts(statement, std::identity(),
                           [&](const Stmt& inner) { return lowered(inner, is_in_vector); });
    const std::vector<Loop>& loops = band->nest().loops;
    const Stmt body =
        lowered(band->body(), is_in_vector || contains(loops, LoopKind::vectorized, &Loop::kind));
    try {
      return band->lowered(body);
    } catch (const IllegalEdit& illegal) {
      // Only a loop that is too long to unroll, and has a break, gets this far.
      refuse_kind(loops.back(), script_, illegal);
    }
  }

  std::string script_;
  const Stmt body_;  ///< As recorded. The bands hold what the directives have made of its loops.
  std::map<const stmt::For*, Band> bands_;
};

}  // namespace
}  // namespace weft::scripts

namespace weft {

Stmt schedule_script(const Stage& stage, const std::vector<Directive>& directives) {
  scripts::ScriptEditor editor(stage);
  for (const Directive& directive : directives) {
    if (const auto* apply = std::get_if<LoopDirective*>(&form_of(directive).apply)) {
      (*apply)(editor, directive);
    } else if (directive.name != "compute_root") {
      refuse(directive, "'{}' is a script, which reads and writes whole buffers. A script takes {}",
             stage.name, listed(loop_directive_names()));
    }
  }
  // Ahead of simplification, which would drop the check of a read whose value turns out not to matter.
  return ir::hoist_index_checks(editor.finish());
}

}  // namespace weft
