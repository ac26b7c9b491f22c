// Points accumulations at private copies, fills those before as many loops as can be, and reduces them after.

#include "scripts/private_totals.h"

#include <ranges>
#include <utility>

#include "dependences/accesses.h"
#include "dependences/accumulations.h"
#include "directives/table.h"
#include "lowering/totals.h"
#include "scripts/fills.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/allocate.h"

namespace weft::scripts {
namespace {

// Each iteration of a parallel loop gets its own copy, up to the first number. A longer loop is cut into the
// second number of tasks. Neither depends on the threads that run it, and so no result does.
constexpr int most_own_copies = 64;
constexpr int tasks_of_long_loop = 16;
constexpr int most_factored = 4096;

using Indices = std::vector<Expr>;

Stmt counting(const Expr& extent, LoopKind kind, const std::function<Stmt(const Expr&)>& body) {
  const Expr counter = ir::index_variable("copy");
  return stmt::For{counter, ir::integer(0), extent, kind, body(counter)};
}

bool runs_at_once(const Enclosure& around) {
  const auto* loop = around.statement.as<stmt::For>();
  return loop != nullptr && (loop->kind == LoopKind::parallel || loop->kind == LoopKind::vectorized);
}

/// The part of an accumulator that one loop touches.
class Total {
 public:
  Total(const Stmt& loop, Tensor tensor, Op op)
      : tensor_(std::move(tensor)), op_(op), reducer_(reducer_for(op, tensor_.dtype())) {
    const Variables inside = bound_in(loop);
    bool is_first = true;
    for (const Access& access : accesses_in(loop)) {
      if (access.element->tensor != tensor_) continue;
      const Indices indices = without_checks(access.element)->args;
      if (std::exchange(is_first, false)) fixed_ = indices;
      for (size_t axis = 0; axis < fixed_.size(); ++axis) {
        if (!ir::same(fixed_[axis], indices[axis]) || !is_invariant(indices[axis], inside)) fixed_[axis] = {};
      }
    }
    extents_ = moving({tensor_.shape().begin(), tensor_.shape().end()});
  }

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  [[nodiscard]] const Indices& extents() const { return extents_; }
  [[nodiscard]] const Reducer& reducer() const { return reducer_; }

  /// Whether copies that are filled before `outer` can wait until after it.
  [[nodiscard]] bool lasts_through(const Stmt& outer) const {
    const std::map<Tensor, Op> accumulators = accumulators_in(outer);
    const Variables inside = bound_in(outer);
    return accumulators.contains(tensor_) && std::ranges::all_of(fixed_, [&](const Expr& index) {
             return !index.defined() || is_invariant(index, inside);
           });
  }

  /// `body`, which accumulates at `in_copy(position)` instead.
  [[nodiscard]] Stmt redirected(const Stmt& body, const std::function<Expr(const Indices&)>& in_copy) const {
    return ir::rewrite_exprs(body, [&](const Expr& node) {
      return node->op == Op::load && node->tensor == tensor_ ? in_copy(moving(node->args)) : node;
    });
  }

  [[nodiscard]] Stmt for_each_element(const std::function<Stmt(const Indices&)>& body) const {
    return vectorized_fill(fill_loops(tensor_, extents_, body));
  }

  /// Of a sum of floats it is -0, since adding 0 would change a -0.
  [[nodiscard]] Expr identity() const {
    return op_ == Op::add && is_float(tensor_.dtype()) ? ir::real(-0.0, tensor_.dtype())
                                                       : reducer_.start()[0];
  }

  [[nodiscard]] Stmt clear(const Expr& element) const { return store_together({element}, {identity()}, {}); }

  /// Accumulates `count` copies of the element at `position`, in order.
  [[nodiscard]] Stmt add_copies(const Indices& position, const Expr& count, LoopKind kind,
                                const std::function<Expr(const Expr&)>& in_copy, bool is_own) const {
    const Expr sum = ir::load(ir::storage(tensor_.name() + ".all", tensor_.dtype(), {}), {});
    const Stmt steps = counting(count, kind, [&](const Expr& copy) { return combine(sum, in_copy(copy)); });
    return stmt::Allocate{sum->tensor, Memory::registers,
                          ir::sequence({clear(sum), steps, add(position, sum, is_own)})};
  }

  /// If no step has run, the element may not exist, or may be another thread's. So unless the whole
  /// accumulator `is_own`, the identity is not stored.
  [[nodiscard]] Stmt add(const Indices& position, const Expr& value, bool is_own) const {
    Indices indices = fixed_;
    auto next = position.begin();
    for (Expr& index : indices) index = index.defined() ? index : *next++;
    const Stmt step = combine(ir::load(tensor_, indices), value);
    if (is_own && position.size() == indices.size()) return step;
    const auto bits = [](const Expr& each) {
      return is_float(each.dtype()) ? reinterpret(each.dtype() == f32 ? i32 : i64, each) : each;
    };
    return stmt::If{bits(value) != bits(identity()), step};
  }

 private:
  [[nodiscard]] Stmt combine(const Expr& element, const Expr& value) const {
    return store_together({element}, {ir::make(op_, element.dtype(), {element, value})}, {});
  }

  [[nodiscard]] Indices moving(const Indices& indices) const {
    Indices kept;
    for (size_t axis = 0; axis < fixed_.size(); ++axis) {
      if (!fixed_[axis].defined()) kept.push_back(indices[axis]);
    }
    return kept;
  }

  Tensor tensor_;
  Op op_;
  Reducer reducer_;
  Indices fixed_;  ///< For each axis, its index if that stays the same.
  Indices extents_;
};

Indices followed_by(Indices first, const Indices& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The extents of a task's copy, with unused rows that keep a small one off the cache lines of the next.
Indices spaced_extents(const Total& total) {
  constexpr int most_spaced_elements = 1 << 16;
  Indices extents = total.extents();
  if (extents.empty()) return extents;
  Expr row = ir::integer(1);
  for (const Expr& each : extents | std::views::drop(1)) row = row * max(each, 1);
  const auto gap = static_cast<int>(false_sharing_distance / size_in_bytes(total.tensor().dtype()));
  extents[0] =
      Facts().simplify(extents[0] + select(extents[0] * row < most_spaced_elements, (gap - 1) / row + 1, 0));
  return extents;
}

class Privatizer {
 public:
  explicit Privatizer(const LoopRecords& records) : records_(records) {}

  Stmt visit(const Stmt& statement) {
    Stmt result = map_inside(statement, path_, [this](const Stmt& inner) { return visit(inner); });
    if (const Loop* record = record_of(statement); record != nullptr && !record->private_totals.empty()) {
      const std::vector<Total> totals = totals_of(result, *record);
      const LoopKind kind = statement.as<stmt::For>()->kind;
      if (kind == LoopKind::parallel) {
        result = with_copies_for_tasks(*result.as<stmt::For>(), totals, *record);
      } else if (kind == LoopKind::vectorized || record->factoring) {
        for (const Total& total : totals) result = with_copies_for_iterations(result, total, *record);
      }
    }
    for (const auto& wrap : std::exchange(waiting_[path_.size()], {})) result = wrap(result);
    return result;
  }

 private:
  [[nodiscard]] const Loop* record_of(const Stmt& statement) const {
    const auto* loop = statement.as<stmt::For>();
    const auto found = loop == nullptr ? records_.end() : records_.find(loop->counter);
    return found == records_.end() ? nullptr : &found->second;
  }

  static std::vector<Total> totals_of(const Stmt& loop, const Loop& record) {
    const std::map<Tensor, Op> accumulators = accumulators_in(loop);
    std::vector<Total> totals;
    for (const Access& access : accesses_in(loop)) {
      const Tensor& tensor = access.element->tensor;
      if (accumulators.contains(tensor) && contains(record.private_totals, tensor.name()) &&
          !contains(totals, tensor, &Total::tensor))
        totals.emplace_back(loop, tensor, accumulators.at(tensor));
    }
    return totals;
  }

  static std::string name_of_copies(const Total& total, const Loop& record) {
    return record.factoring ? record.factoring->names[1] : total.tensor().name() + ".copies";
  }

  // Whether no other thread or lane can see `tensor` here.
  [[nodiscard]] bool is_own(const Tensor& tensor) const {
    for (const Enclosure& around : path_ | std::views::reverse) {
      if (runs_at_once(around)) return false;
      const auto* allocation = around.statement.as<stmt::Allocate>();
      if (allocation != nullptr && allocation->tensor == tensor) break;
    }
    return true;
  }

  // The depth of the outermost loop through which the copies can last.
  [[nodiscard]] size_t scope_of(const Total& total) const {
    size_t scope = path_.size();
    for (size_t depth = path_.size(); depth-- > 0;) {
      const Stmt& outer = path_[depth].statement;
      if (outer.as<stmt::For>() == nullptr && outer.as<stmt::Repeat>() == nullptr) continue;
      const Loop* record = record_of(outer);
      if (runs_at_once(path_[depth]) || (record != nullptr && record->factoring) ||
          !total.lasts_through(outer))
        break;
      scope = depth;
    }
    return scope;
  }

  Stmt with_copies_for_iterations(const Stmt& statement, const Total& total, const Loop& record) {
    const stmt::For& loop = *statement.as<stmt::For>();
    const std::optional<int64_t> most = Facts().at_most(loop.extent, most_factored);
    if (!most) {
      refuse(*record.factoring,
             "'{}' may have more than {} iterations, and each would need a total; split the loop first",
             record.name, most_factored);
    }
    if (*most <= 1) return statement;
    const Expr count = ir::integer(*most);
    const Tensor copies = ir::storage(name_of_copies(total, record), total.tensor().dtype(),
                                      followed_by(total.extents(), {count}));
    const auto in_copy = [=](const Indices& position, const Expr& copy) {
      return ir::load(copies, followed_by(position, {copy}));
    };
    const LoopKind kind = total.extents().empty() ? loop.kind : LoopKind::serial;
    const Stmt fill =
        total.extents().empty()
            ? counting(count, kind, [&](const Expr& copy) { return total.clear(in_copy({}, copy)); })
            : vectorized_fill(fill_loops(copies, total.identity(), {}));
    const Stmt merge = total.for_each_element([&](const Indices& position) {
      const auto in_lane = [&](const Expr& lane) { return in_copy(position, lane); };
      if (kind != LoopKind::vectorized)
        return total.add_copies(position, count, kind, in_lane, is_own(total.tensor()));
      return reduce_lanes(
          total.reducer(), total.tensor().name(), [&](const Expr& lane) { return Indices{in_lane(lane)}; },
          *most, [&](const Indices& sum) { return total.add(position, sum[0], is_own(total.tensor())); });
    });
    waiting_[scope_of(total)].emplace_back([=](const Stmt& scope) {
      return stmt::Allocate{copies, kind == LoopKind::serial ? Memory::automatic : Memory::registers,
                            ir::sequence({fill, scope, merge})};
    });
    return total.redirected(
        statement, [&](const Indices& position) { return in_copy(position, loop.counter - loop.begin); });
  }

  [[nodiscard]] Stmt with_copies_for_tasks(stmt::For loop, const std::vector<Total>& totals,
                                           const Loop& record) const {
    const Expr extent = Facts().simplify(max(loop.extent, 0));
    Expr tasks = extent.as_integer().value_or(max_elements) <= most_own_copies
                     ? max(extent, 1)
                     : clamp(extent, 1, tasks_of_long_loop);
    for (const Total& total : totals) {
      Expr size = ir::integer(1);
      for (const Expr& each : spaced_extents(total)) size = size * max(each, 1);
      tasks = min(tasks, max(ir::integer(max_elements) / size, 1));
    }
    const Expr first = ir::index_variable(record.name + ".first");
    const Expr length = ir::index_variable(record.name + ".count");
    const Expr count = ir::index_variable(record.name + ".tasks");
    const Expr task = ir::index_variable(record.name + ".task");
    const Expr begin = loop.begin;
    loop.kind = LoopKind::serial;
    loop.begin = first + task * (length / count) + min(task, length % count);
    loop.extent = length / count + select(task < length % count, 1, 0);

    Stmt work = loop;
    std::vector<Stmt> merges;
    std::vector<Tensor> all_copies;
    for (const Total& total : totals) {
      const Tensor copies =
          all_copies.emplace_back(ir::storage(name_of_copies(total, record), total.tensor().dtype(),
                                              followed_by({count}, spaced_extents(total))));
      const auto in_copy = [&](const Expr& copy, const Indices& position) {
        return ir::load(copies, followed_by({copy}, position));
      };
      if (total.extents().empty()) {
        // The tasks' copies share a cache line, so each works on a variable.
        const Expr own = ir::load(ir::storage(total.tensor().name() + ".own", copies.dtype(), {}), {});
        work = stmt::Allocate{
            own->tensor, Memory::registers,
            ir::sequence({total.clear(own), total.redirected(work, [&](const Indices&) { return own; }),
                          store_together({in_copy(task, {})}, {own}, {})})};
      } else {
        work = ir::sequence(
            {total.for_each_element([&](const Indices& at) { return total.clear(in_copy(task, at)); }),
             total.redirected(work, [&](const Indices& at) { return in_copy(task, at); })});
      }
      merges.push_back(total.for_each_element([&](const Indices& at) {
        return total.add_copies(
            at, count, LoopKind::serial, [&](const Expr& copy) { return in_copy(copy, at); },
            is_own(total.tensor()));
      }));
    }
    Stmt result = ir::sequence(
        {stmt::For{task, ir::integer(0), count, LoopKind::parallel, work}, ir::sequence(merges)});
    for (const Tensor& copies : all_copies) result = stmt::Allocate{copies, Memory::automatic, result};
    const auto bound = [&](const Expr& variable, const Expr& value) {
      result = value->is_index ? ir::substitute(result, {{variable, Facts().simplify(value)}})
                               : stmt::Let{variable, value, result};
    };
    bound(count, tasks);
    bound(length, extent);
    bound(first, begin);
    return result;
  }

  const LoopRecords& records_;
  Path path_;
  /// By depth, what goes around the loop of `path_` that is there.
  std::map<size_t, std::vector<std::function<Stmt(const Stmt&)>>> waiting_;
};

}  // namespace

std::vector<Expr> copied_extents(const Stmt& loop, const Tensor& total) {
  return Total(loop, total, accumulators_in(loop).at(total)).extents();
}

Stmt with_private_totals(const Stmt& body, const LoopRecords& records) {
  return body.defined() ? Privatizer(records).visit(body) : body;
}

}  // namespace weft::scripts
