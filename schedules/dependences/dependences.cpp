// Tests whether two iterations may touch one element, and whether a fill is overwritten before it is read.

#include "dependences/dependences.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "dependences/accumulations.h"
#include "dependences/formulas.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/fail.h"

namespace weft::scripts {
namespace {

// The condition under which two iterations, in either order, must not touch one element.
using IterationPairs = std::function<Formula(Instance&, Instance&)>;

// The solver's time doubles with each `min`, `max` or `select`, and a fill is not worth much of it.
constexpr int most_choices = 6;

bool is_private(const Access& access) {
  return std::ranges::any_of(access.path, [&](const Enclosure& around) {
    const auto* allocation = around.statement.as<stmt::Allocate>();
    return allocation != nullptr && allocation->tensor == access.element->tensor;
  });
}

std::optional<Conflict> conflict_of(const Path& path, const Access& a, const Access& b,
                                    const IterationPairs& pairs, bool trust_data) {
  Instance shared(path);
  Instance one(a.path, &shared);
  Instance other(b.path, &shared);
  std::vector<Formula> meeting = {pairs(one, other)};
  bool depends_on_data = false;
  for (size_t axis = 0; axis < a.element->args.size(); ++axis) {
    const Linear here = one.value(a.element->args[axis]);
    const Linear there = other.value(b.element->args[axis]);
    depends_on_data |= here.is_opaque || there.is_opaque;
    meeting.push_back(compare(here, "=", there));
  }
  if (depends_on_data && trust_data) return std::nullopt;

  std::vector<std::string> unknowns;
  for (const Instance* instance : {&shared, &one, &other}) {
    unknowns.insert(unknowns.end(), instance->unknowns().begin(), instance->unknowns().end());
    meeting.push_back(instance->constraints());
  }
  meeting.push_back(shared.product_laws());
  if (implies(unknowns, all_of(meeting), any_of({}))) return std::nullopt;
  return a.writes ? Conflict{a, b, depends_on_data} : Conflict{b, a, depends_on_data};
}

// Prefers a conflict that does not depend on data, since `assume_independent` would not remove that one.
std::optional<Conflict> find_conflict(const Path& path, const std::vector<Access>& accesses,
                                      const IterationPairs& pairs, bool trust_data) {
  std::optional<Conflict> doubtful;
  for (size_t i = 0; i < accesses.size(); ++i) {
    for (size_t j = 0; j <= i; ++j) {
      const Access& a = accesses[j];
      const Access& b = accesses[i];
      if (a.element->tensor != b.element->tensor || (!a.writes && !b.writes)) continue;
      // What encloses both rarely matters, and can be more than the solver takes.
      if (!path.empty() && !conflict_of({}, a, b, pairs, false)) continue;
      std::optional<Conflict> found = conflict_of(path, a, b, pairs, trust_data || doubtful);
      if (found && !found->depends_on_data) return found;
      if (found) doubtful = std::move(found);
    }
  }
  return doubtful;
}

std::vector<Access> shared_accesses(const Stmt& nest, const std::function<bool(const Tensor&)>& is_wanted) {
  std::vector<Access> accesses = accesses_in(nest);
  std::erase_if(accesses,
                [&](const Access& each) { return is_private(each) || !is_wanted(each.element->tensor); });
  return accesses;
}

// The condition under which `one` may pass `first` before `other` passes `second`, or at the same time.
Formula may_precede(Instance& one, Instance& other, const Access& first, const Access& second) {
  std::vector<Formula> ways;
  std::vector<Formula> tied;
  const auto [apart, other_apart] = std::ranges::mismatch(first.path, second.path);
  for (const Enclosure& around : std::span(first.path.begin(), apart)) {
    if (around.statement.as<stmt::Repeat>() != nullptr) ways.push_back(all_of(tied));
    const auto* loop = around.statement.as<stmt::For>();
    if (loop == nullptr) continue;
    const bool is_at_once = loop->kind == LoopKind::parallel || loop->kind == LoopKind::vectorized;
    const Linear here = one.value(loop->counter);
    const Linear there = other.value(loop->counter);
    ways.push_back(all_of({all_of(tied), compare(here, is_at_once ? "!=" : "<", there)}));
    tied.push_back(compare(here, "=", there));
  }
  const bool are_in_opposite_arms = apart != first.path.end() && other_apart != second.path.end() &&
                                    *other_apart == Enclosure{apart->statement, !apart->is_else};
  if (&first < &second && !are_in_opposite_arms) ways.push_back(all_of(tied));
  return any_of(ways);
}

Formula runs_earlier(Instance& one, Instance& other, const std::vector<Expr>& counters) {
  std::vector<Formula> ways;
  std::vector<Formula> tied;
  for (const Expr& counter : counters) {
    const Linear here = one.value(counter);
    const Linear there = other.value(counter);
    ways.push_back(all_of({all_of(tied), compare(here, "<", there)}));
    tied.push_back(compare(here, "=", there));
  }
  return any_of(ways);
}

// Whether one of the `earlier` writes is sure to have set `element` before `reader`, which is at `path`.
bool is_written(Instance& reader, const Path& path, const std::vector<Linear>& element, const Tensor& tensor,
                std::span<const Access> earlier) {
  for (size_t axis = 0; axis < element.size(); ++axis) {
    reader.require(compare({}, "<=", element[axis]));
    reader.require(compare(element[axis], "<", reader.value(tensor.dim(axis))));
  }
  std::vector<Formula> ways;
  for (const Access& write : earlier) {
    if (!write.writes || write.element->tensor != tensor) continue;
    const auto apart = std::ranges::mismatch(write.path, path).in1;
    Instance writer({apart, write.path.end()}, &reader);
    for (size_t axis = 0; axis < element.size(); ++axis) {
      writer.require(compare(writer.value(write.element->args[axis]), "=", element[axis]));
    }
    // A write in the other arm of a branch around the reader never counts: either its condition contradicts
    // the reader's, or it is not exact.
    if (!writer.is_exact()) continue;
    ways.push_back(
        writer.unknowns().empty()
            ? writer.constraints()
            : fmt::format("(exists {} : {})", fmt::join(writer.unknowns(), ", "), writer.constraints()));
  }
  return !ways.empty() && implies(reader.unknowns(), reader.constraints(), any_of(ways));
}

}  // namespace

std::string to_string(const Access& access) {
  const Expr plain = Facts().simplify(ir::rewrite(
      access.element, [](const Expr& node) { return node->op == Op::checked_index ? node->args[0] : node; }));
  return (plain->args.empty() ? "'" + plain->tensor.name() + "'" : weft::to_string(plain)) +
         (access.where.line() == 0 ? "" : " (at " + weft::to_string(access.where) + ")");
}

std::string to_string(const Conflict& conflict) {
  const auto& [first, second, depends_on_data] = conflict;
  return fmt::format("one iteration writes {}, and another may {} {}{}", to_string(first),
                     second.writes ? "write" : "read",
                     first.element->args.empty() ? "" : "the same element as ", to_string(second));
}

Sharing sharing_between_iterations(const Path& path, const Stmt& loop, bool trust_data) {
  const Expr& counter = loop.as<stmt::For>()->counter;
  const IterationPairs differ = [&](Instance& one, Instance& other) {
    return compare(one.value(counter), "!=", other.value(counter));
  };
  const std::vector<Access> all = accesses_in(loop);
  const auto conflict_in = [&](const std::function<bool(const Tensor&)>& is_wanted) {
    // Most arrays have a slice for each iteration, and need no solver.
    const auto may_meet = [&](const Tensor& tensor) {
      return is_wanted(tensor) && !sliced_axis(tensor, counter, all);
    };
    return find_conflict(path, shared_accesses(loop, may_meet), differ, trust_data);
  };
  const std::map<Tensor, Op> accumulators = accumulators_in(loop);
  Sharing sharing{conflict_in([&](const Tensor& tensor) { return !accumulators.contains(tensor); })};
  for (const auto& entry : accumulators) {
    if (!sharing.conflict && conflict_in([&](const Tensor& tensor) { return tensor == entry.first; }))
      sharing.totals.push_back(entry.first.name());
  }
  return sharing;
}

std::optional<Conflict> conflict_on_reordering(const Path& path, const Stmt& nest,
                                               const std::vector<Expr>& before,
                                               const std::vector<Expr>& after) {
  const IterationPairs swapped = [&](Instance& one, Instance& other) {
    return any_of({all_of({runs_earlier(one, other, before), runs_earlier(other, one, after)}),
                   all_of({runs_earlier(other, one, before), runs_earlier(one, other, after)})});
  };
  const std::map<Tensor, Op> accumulators = accumulators_in(nest);
  const auto has_order = [&](const Tensor& tensor) { return !accumulators.contains(tensor); };
  return find_conflict(path, shared_accesses(nest, has_order), swapped, false);
}

std::optional<Conflict> conflict_in_place(const Stmt& body, const Tensor& input, const Tensor& output) {
  const std::vector<Access> accesses = accesses_in(body);
  for (const Access& write : accesses) {
    for (const Access& read : accesses) {
      if (!write.writes || write.element->tensor != output || read.element->tensor != input) continue;
      const IterationPairs in_order = [&](Instance& one, Instance& other) {
        return may_precede(one, other, write, read);
      };
      if (auto conflict = conflict_of({}, write, read, in_order, false)) return conflict;
    }
  }
  return std::nullopt;
}

bool is_overwritten(const Access& fill, const std::vector<Access>& accesses, bool is_output) {
  const Tensor& tensor = fill.element->tensor;
  const Access* after_fill = &fill + 1;
  const Access* end = accesses.data() + accesses.size();
  if (is_output) {
    Instance caller({});
    std::vector<Linear> element;
    for (size_t axis = 0; axis < tensor.rank(); ++axis) element.push_back(caller.new_unknown());
    if (!is_written(caller, {}, element, tensor, {after_fill, end})) return false;
  }
  return std::all_of(after_fill, end, [&](const Access& read) {
    if (read.writes || read.element->tensor != tensor) return true;
    const auto is_written_inside = [&](std::span<const Enclosure> known) {
      Instance reader(known);
      std::vector<Linear> element;
      for (const Expr& index : read.element->args) element.push_back(reader.value(index));
      return reader.choices() <= most_choices &&
             is_written(reader, read.path, element, tensor, {after_fill, &read});
    };
    const auto apart = std::ranges::mismatch(read.path, fill.path).in1;
    return is_written_inside({apart, read.path.end()}) || is_written_inside(read.path);
  });
}

}  // namespace weft::scripts
