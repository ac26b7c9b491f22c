// The legality of loop directives on a script. A reordering is checked as it is made. Loop kinds are checked
// at the end, since whether iterations are independent depends on which loops have come to stand around them.

#include "scripts/script_editor.h"

#include <algorithm>
#include <ranges>

#include "dependences/dependences.h"
#include "directives/table.h"
#include "scripts/lifted_checks.h"
#include "scripts/loop_names.h"
#include "scripts/private_totals.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/stage_parts.h"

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

Names loop_names(const std::vector<Band*>& bands) {
  Names names;
  for (const Band* band : bands) {
    for (const Loop& loop : band->nest().loops) {
      if (!contains(names, loop.name)) names.push_back(loop.name);
    }
  }
  return names;
}

Stmt with_variables_in_registers(const Stmt& body) {
  return ir::rewrite(body, [](const Stmt& statement) {
    const auto* allocation = statement.as<stmt::Allocate>();
    if (allocation == nullptr || allocation->tensor.rank() > 0) return statement;
    return Stmt(stmt::Allocate{allocation->tensor, Memory::registers, allocation->body}, statement->where);
  });
}

}  // namespace

void ScriptEditor::Analysis::at_loop(const Expr& counter,
                                     const std::function<void(const Path&, const Stmt&)>& visitor) const {
  Path path;
  const std::function<Stmt(const Stmt&)> search = [&](const Stmt& statement) {
    const auto* loop = statement.as<stmt::For>();
    if (loop == nullptr || loop->counter.node() != counter.node()) return map_inside(statement, path, search);
    visitor(path, statement);
    return statement;
  };
  if (body.defined()) search(body);
}

ScriptEditor::ScriptEditor(const ScheduledStages& stages, const ScheduledStage& script)
    : script_(script.name()), outputs_(script.stage.buffers) {
  std::vector<Directive> directives = script.directives;
  // These edit statements, which would end the reordering of loops across a tail.
  std::ranges::stable_partition(directives, [](const Directive& each) {
    return each.name != "storage_order" && each.name != "store_in_registers";
  });
  std::vector<Directive> placements;
  for (const ScheduledStage& each : stages.all) {
    if (each.compute_site.consumer == script_) placements.push_back(each.compute_site.directive);
  }
  std::vector<Directive> all = directives;
  all.insert(all.end(), placements.begin(), placements.end());
  records_ = named_loops(script.stage.body, all);

  // A cache starts with the elements of its array.
  body_ = without_dead_fills(script.stage.body, outputs_, [&](const Tensor& array) {
    return std::ranges::none_of(directives, [&](const Directive& each) {
      return each.name == "cache_write" && arrays_named(each.stage)(array);
    });
  });
  Variables written_as_vectors;
  ir::visit(body_, [&](const Stmt& each) {
    const auto* loop = each.as<stmt::For>();
    if (loop != nullptr && loop->kind == LoopKind::vectorized)
      written_as_vectors.insert(loop->counter.node());
  });
  for (const Tensor& output : outputs_) {
    body_ = with_late_fill(body_, output, [&](const Expr& counter) {
      return !written_as_vectors.contains(counter.node()) &&
             !is_named_by(records_.at(counter).name, directives,
                          {"vectorize", "reorder", "tile", "fuse", "distribute", "join"});
    });
  }

  for (const Directive& directive : directives) {
    const DirectiveForm& form = form_of(directive);
    try {
      form.on_script != nullptr ? (this->*form.on_script)(directive)
                                : std::get<LoopDirective*>(form.apply)(*this, directive);
    } catch (const IllegalEdit& illegal) {
      refuse(directive, "{}", illegal.reason);
    }
  }
  for (const Directive& caching : unplaced_caches_)
    refuse(caching, "say with compute_at which loop of '{}' holds '{}'", script_, caching.names[0]);
  for (const Directive& placement : placements) require_loop(placement.names[1], placement);
  check_kinds();
}

void ScriptEditor::edit(const Names& loops, const Directive& directive,
                        const std::function<void(LoopNest&)>& change) {
  for (const std::string& name : loops) require_loop(name, directive);
  if (!edit_inside(loops, change)) throw IllegalEdit{"the loops are not inside each other"};
}

void ScriptEditor::require_loop(const std::string& name, const Directive& directive) {
  static_cast<void>(
      position_in(loop_names(bands_in(body_)), std::identity(), name, directive, script_, "loop"));
}

Band* ScriptEditor::band_at(const Stmt& statement) {
  const auto* loop = statement.as<stmt::For>();
  if (loop == nullptr || is_fill(statement)) return nullptr;
  return &bands_.try_emplace(loop, statement, script_, records_).first->second;
}

std::vector<Band*> ScriptEditor::bands_in(const Stmt& outermost) {
  std::vector<Band*> found;
  const std::function<Stmt(const Stmt&)> search = [&](const Stmt& statement) {
    Band* const band = band_at(statement);
    if (band == nullptr) return ir::map_parts(statement, std::identity(), search);
    found.push_back(band);
    search(band->body());
    return statement;
  };
  search(outermost);
  return found;
}

// Edits each band that has one of `loops` and has the others in or inside it. Returns whether any did.
bool ScriptEditor::edit_inside(const Names& loops, const std::function<void(LoopNest&)>& change) {
  bool has_edited = false;
  const std::vector<Band*> bands = bands_in(body_);
  for (Band* band : bands | std::views::reverse) {
    const auto is_here = [&](const std::string& name) { return band->nest().has_loop(name); };
    if (std::ranges::none_of(loops, is_here)) continue;
    const Names inside = loop_names(bands_in(band->body()));
    if (!std::ranges::all_of(
            loops, [&](const std::string& name) { return is_here(name) || contains(inside, name); }))
      continue;
    while (!std::ranges::all_of(loops, is_here)) join_next(*band);
    Band edited = *band;
    edited.edit(change);
    const Names before = names_of(band->nest());
    const Names after = names_of(edited.nest());
    if (before != after && std::ranges::is_permutation(before, after)) check_reordering(*band, after);
    *band = edited;
    has_edited = true;
  }
  return has_edited;
}

void ScriptEditor::join_next(Band& band) {
  std::vector<Stmt> between;
  Stmt next = band.body();
  for (; band_at(next) == nullptr; next = guarded_body(next)) {
    if (!guarded_body(next).defined()) {
      throw IllegalEdit{fmt::format(
          "loop '{}' holds more than the next loop. Loops can trade places or merge only if nothing else "
          "stands between them; distribute the loop first",
          band.nest().loops.back().name)};
    }
    between.push_back(next);
  }
  band.join(between, *band_at(next));
}

void ScriptEditor::check_reordering(const Band& band, const Names& order) {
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

void ScriptEditor::check_kinds() {
  const Analysis analysis = analyzed();
  for (Band* band : bands_in(body_)) {
    const std::vector<Expr>& counters = analysis.counters.at(band);
    for (size_t i = 0; i < counters.size(); ++i) {
      Loop& loop = band->loop(i);
      const bool runs_at_once = loop.kind == LoopKind::parallel || loop.kind == LoopKind::vectorized;
      if (!runs_at_once && !loop.factoring) continue;
      try {
        analysis.at_loop(counters[i], [&](const Path& path, const Stmt& statement) {
          if (const stmt::For* outer = runs_at_once ? vector_loop_around(path) : nullptr)
            throw IllegalEdit{fmt::format("it is inside the vectorized loop '{}'", outer->counter->name)};
          check_kind(*band, loop, path, statement);
        });
      } catch (const IllegalEdit& illegal) {
        if (!runs_at_once) refuse(*loop.factoring, "{}", illegal.reason);
        refuse_kind(loop, script_, illegal);
      }
    }
  }
}

void ScriptEditor::check_kind(const Band& band, Loop& loop, const Path& path, const Stmt& statement) const {
  band.require_no_break();
  const auto [conflict, totals] = sharing_between_iterations(path, statement, loop.is_assumed_independent);
  loop.private_totals.insert(loop.private_totals.end(), totals.begin(), totals.end());
  if (!conflict) {
    if (loop.factoring && totals.empty())
      throw IllegalEdit{"its iterations accumulate into nothing that they share"};
    return;
  }
  // An element that is read too is most likely meant to be met again.
  const bool may_be_apart = conflict->depends_on_data && conflict->second.writes;
  const std::string advice = fmt::format(
      ". Weft cannot tell which elements those are. If no two iterations ever meet, say so with "
      "assume_independent(\"{}\", \"{}\")",
      script_, loop.name);
  throw IllegalEdit{to_string(*conflict) + (may_be_apart ? advice : "")};
}

ScriptEditor::Analysis ScriptEditor::analyzed() {
  Analysis analysis;
  const std::function<Stmt(const Stmt&)> build = [&](const Stmt& statement) {
    const Band* band = band_at(statement);
    if (band == nullptr) return ir::map_parts(statement, std::identity(), build);
    const Stmt body = build(band->body());
    std::vector<Expr>& counters = analysis.counters[band] = {};
    const Stmt loops = band->for_analysis(body, counters);
    for (size_t i = 0; i < counters.size(); ++i) analysis.records[counters[i]] = band->nest().loops[i];
    return loops;
  };
  analysis.body = build(body_);
  return analysis;
}

void ScriptEditor::commit() {
  const std::function<Stmt(const Stmt&)> build = [&](const Stmt& statement) {
    const Band* band = band_at(statement);
    return band == nullptr ? ir::map_parts(statement, std::identity(), build)
                           : band->committed(build(band->body()), records_);
  };
  const Stmt body = build(body_);
  bands_.clear();
  body_ = body;
}

Stmt ScriptEditor::lowered() {
  // The checks come out ahead of simplification, which would drop that of a read whose value does not matter.
  return with_variables_in_registers(
      with_private_totals(ir::hoist_index_checks(lowered(body_, false)), records_));
}

Stmt ScriptEditor::lowered(const Stmt& statement, bool is_in_vector) {
  if (is_fill(statement)) return is_in_vector ? fill_for_lanes(statement) : vectorized_fill(statement);
  const Band* band = band_at(statement);
  if (band == nullptr)
    return ir::map_parts(statement, std::identity(),
                         [&](const Stmt& inner) { return lowered(inner, is_in_vector); });
  const std::vector<Loop>& loops = band->nest().loops;
  const Stmt body = lowered(band->body(), is_in_vector || contains(loops, LoopKind::vectorized, &Loop::kind));
  try {
    const Stmt checked = band->lowered(body, records_);
    const LiftedChecks lifted(statement);
    if (is_in_vector || !lifted.condition().defined()) return checked;
    // The loop with its checks stays, since it says which index fails first.
    const auto settled = [&](const Expr& expr) { return lifted.settled(expr); };
    Band fast = *band;
    fast.rewrite_between(settled);
    return {stmt::If{lifted.condition(), fast.lowered(ir::rewrite_exprs(body, settled), records_), checked},
            statement->where};
  } catch (const IllegalEdit& illegal) {
    // Only a loop that is too long to unroll, and has a break, gets this far.
    refuse_kind(loops.back(), script_, illegal);
  }
}

}  // namespace weft::scripts
