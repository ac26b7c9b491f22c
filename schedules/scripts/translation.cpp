// Runs a script on formulas. Each array holds one, in terms of its own axes and the loops around.

#include "scripts/translation.h"

#include <algorithm>
#include <utility>

#include "analysis/operands.h"
#include "dependences/accumulations.h"
#include "dependences/dependences.h"
#include "scripts/band.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft::scripts {
namespace {

// A reduction that is no tensor's size may have this many results, in case it comes to be stored whole.
constexpr int64_t most_extra_results = int64_t{1} << 22;

template <class... Args>
[[noreturn]] void refuse(const Stmt& statement, fmt::format_string<Args...> format, Args&&... args) {
  const std::string place =
      statement->where.line() == 0 ? "" : " (at " + weft::to_string(statement->where) + ")";
  throw IllegalEdit{fmt::format(format, std::forward<Args>(args)...) + place};
}

Expr both(const Expr& a, const Expr& b) {
  return a.defined() ? ir::make(Op::logical_and, boolean, {a, b}) : b;
}

Expr choice(const Expr& condition, const Expr& a, const Expr& b) {
  return !condition.defined() || ir::same(a, b) ? a : ir::make(Op::select, a.dtype(), {condition, a, b});
}

/// What is known of an array.
struct Contents {
  std::vector<Axis> axes;
  std::vector<std::string> names;  ///< For each axis, that of the last loop that ran along it.
  std::vector<bool> is_entered;    ///< For each axis, whether a loop around this point runs along it.
  /// While a loop accumulates into the array, only what the iteration adds. That may be undefined.
  Expr value;
  std::optional<Op> accumulation;

  [[nodiscard]] Expr or_identity(const Expr& part, DType type) const {
    return part.defined() ? part : reducer_for(*accumulation, type).start()[0];
  }
};

class Translator {
 public:
  Translator(const ScheduledStages& stages, const Stage& script) : stages_(stages), script_(script) {}

  std::vector<StagePtr> run() {
    for (const Tensor& buffer : script_.buffers) declare(buffer);
    execute(script_.body);
    for (size_t i = 0; i < script_.buffers.size(); ++i) {
      if (!stages_.is_needed(script_.results[i].name)) continue;
      const Contents& output = arrays_.at(script_.buffers[i]);
      add_with_sources(make_stage(script_.results[i].name, output.axes, {}, {}, output.value).stage());
    }
    return ordered_;
  }

 private:
  void declare(const Tensor& array) {
    Contents& contents = arrays_[array] = {.value = constant(array.dtype(), 0)};
    for (const Dim& extent : array.shape()) contents.axes.emplace_back("i", extent);
    contents.names.resize(array.rank(), "i");
    contents.is_entered.resize(array.rank());
  }

  Expr value_of(const Expr& expr, const Stmt& statement) {
    return ir::rewrite(ir::substitute(expr, variables_), [&](const Expr& node) {
      if (node->op == Op::checked_index) refuse(statement, "an index has to be checked as the kernel runs");
      if (node->op != Op::load || node->tensor.stage()->kind != StageKind::storage) return node;
      const Contents& contents = arrays_.at(node->tensor);
      ir::Substitution position;
      for (size_t axis = 0; axis < node->args.size(); ++axis) {
        if (!node->args[axis]->is_index)
          refuse(statement, "data says where '{}' is read", node->tensor.name());
        position[contents.axes[axis]] = node->args[axis];
      }
      return as_data(ir::substitute(contents.value, position));
    });
  }

  void execute(const Stmt& statement) {
    if (!statement.defined()) return;
    if (const auto* block = statement.as<stmt::Block>()) {
      for (const Stmt& each : block->statements) execute(each);
    } else if (const auto* let = statement.as<stmt::Let>()) {
      const Expr value = value_of(let->value, statement);
      const Expr kept = as_data(total_cost({value}) >= costly ? stored(let->variable->name, value) : value);
      variables_[let->variable] = kept;
      execute(let->body);
    } else if (const auto* allocation = statement.as<stmt::Allocate>()) {
      declare(allocation->tensor);
      execute(allocation->body);
      arrays_.erase(allocation->tensor);
    } else if (const auto* store = statement.as<stmt::Store>()) {
      execute_store(*store, statement);
    } else if (const auto* branch = statement.as<stmt::If>()) {
      execute_branch(*branch, value_of(branch->condition, statement));
    } else if (const auto* loop = statement.as<stmt::For>()) {
      execute_loop(*loop, statement);
    } else {
      refuse(statement, "a compute has no while, break, continue, stop or require");
    }
  }

  void execute_store(const stmt::Store& store, const Stmt& statement) {
    Contents& contents = arrays_.at(store.tensor);
    for (size_t axis = 0; axis < store.indices.size(); ++axis) {
      static_cast<void>(value_of(store.indices[axis], statement));
      if (!contents.is_entered[axis] &&
          !(store.indices[axis].as_integer() == 0 && store.tensor.dim(axis).as_integer() == 1))
        refuse(statement, "no loop runs along axis {} of '{}'", axis, store.tensor.name());
    }
    if (contents.accumulation) {
      contents.value =
          combined(*contents.accumulation, contents.value, value_of(accumulation_of(store)->term, statement));
      return;
    }
    const Expr value = value_of(store.value, statement);
    const double cost = total_cost({value});
    contents.value =
        cost >= costly || (store.tensor.rank() > 0 && cost > 1) ? stored(store.tensor.name(), value) : value;
  }

  static Expr combined(Op op, const Expr& so_far, const Expr& term) {
    const Reducer reducer = reducer_for(op, term.dtype());
    if (!so_far.defined() || ir::same(so_far, reducer.start()[0])) return term;
    return ir::make(op, term.dtype(), {as_data(so_far), is_float(term.dtype()) ? term : as_data(term)});
  }

  void execute_branch(const stmt::If& branch, const Expr& condition) {
    const Expr outer_guard = guard_;
    std::map<Tensor, Contents> other = arrays_;
    guard_ = both(outer_guard, condition);
    execute(branch.then);
    std::swap(arrays_, other);
    guard_ = both(outer_guard, ir::make(Op::logical_not, boolean, {condition}));
    execute(branch.otherwise);
    guard_ = outer_guard;
    for (auto& [array, contents] : arrays_) {
      const Expr& if_true = other.at(array).value;
      if (ir::same(if_true, contents.value)) continue;
      contents.value = choice(condition, contents.or_identity(if_true, array.dtype()),
                              contents.or_identity(contents.value, array.dtype()));
    }
  }

  void execute_loop(const stmt::For& loop, const Stmt& statement) {
    const auto varies = [](const Expr& node) { return node->op == Op::variable || node->op == Op::load; };
    if (!loop.counter->is_index || ir::contains(loop.begin, varies) || ir::contains(loop.extent, varies))
      refuse(statement, "the bounds of loop '{}' depend on data or on another loop", loop.counter->name);
    const Axis axis(loop.counter->name, Dim(Facts().simplify(max(loop.extent, 0))));
    const std::vector<Access> accesses = accesses_in(loop.body);
    const std::map<Tensor, Op> accumulators = accumulators_in(loop.body);
    std::map<Tensor, std::pair<Contents, std::optional<size_t>>> written;
    for (const Access& access : accesses) {
      const Tensor& array = access.element->tensor;
      if (!access.writes || !arrays_.contains(array) || written.contains(array)) continue;
      Contents& contents = arrays_.at(array);
      const std::optional<size_t> along = sliced_axis(array, loop.counter, accesses);
      written.emplace(array, std::pair(contents, along));
      if (along) {
        contents.is_entered[*along] = true;
        if (contents.value.defined())
          contents.value = ir::substitute(contents.value, {{contents.axes[*along], loop.begin + axis}});
      } else if (accumulators.contains(array)) {
        contents.value = {};
        contents.accumulation = accumulators.at(array);
      } else {
        refuse(statement, "loop '{}' neither runs along an axis of '{}' nor only accumulates into it",
               loop.counter->name, array.name());
      }
    }
    variables_[loop.counter] = loop.begin.as_integer() == 0 ? Expr(axis) : loop.begin + axis;
    loops_.push_back(axis);
    execute(loop.body);
    loops_.pop_back();
    for (auto& [array, entry] : written) {
      auto& [before, along] = entry;
      const Contents& after = arrays_.at(array);
      if (after.value.defined() && along) {
        const Axis& own = before.axes[*along];
        const Expr inside =
            Facts().with_axes({own}).simplify(own >= loop.begin && own < loop.begin + axis.extent());
        const Expr value = ir::substitute(after.value, {{axis, Facts().simplify(own - loop.begin)}});
        before.value = inside.as_integer() == 1
                           ? value
                           : choice(inside, value, before.or_identity(before.value, array.dtype()));
      } else if (after.value.defined()) {
        before.value = combined(*after.accumulation, before.value,
                                reduced(array.name(), *after.accumulation, axis, after.value));
      }
      before.names = after.names;
      if (along && !is_fill(statement)) before.names[*along] = axis.name();
      arrays_.at(array) = before;
    }
  }

  // The axes that `value` uses, and when it may be evaluated for them.
  [[nodiscard]] std::pair<std::vector<Axis>, Expr> domain_of(const Expr& value) const {
    const auto is_used = [&](const Axis& axis) {
      return ir::uses(value, axis) || (guard_.defined() && ir::uses(guard_, axis));
    };
    std::vector<Axis> axes;
    Expr guard = guard_;
    for (const Axis& axis : loops_) {
      if (is_used(axis)) {
        axes.push_back(axis);
      } else if (!Facts().proves(axis.extent() > 0)) {
        guard = both(guard, axis.extent() > 0);
      }
    }
    for (const auto& entry : arrays_)
      std::ranges::copy_if(entry.second.axes, std::back_inserter(axes), is_used);
    std::ranges::sort(axes.begin() + std::ranges::count_if(loops_, is_used), axes.end(), {},
                      [](const Axis& each) { return each->serial; });
    return {axes, guard};
  }

  // Whether some tensor of the operator is at least as large as a stage with these axes.
  [[nodiscard]] bool is_no_larger_than_a_tensor(const std::vector<Axis>& axes) const {
    const auto holds_it = [&](const Tensor& tensor) {
      std::vector<Dim> free = tensor.shape();
      return std::ranges::all_of(axes, [&](const Axis& axis) {
        auto found =
            std::ranges::find_if(free, [&](const Dim& each) { return ir::same(each, axis.extent()); });
        if (found == free.end())
          found = std::ranges::find_if(
              free, [&](const Dim& each) { return Facts().proves(axis.extent() <= each); });
        return found != free.end() && (free.erase(found), true);
      });
    };
    return std::ranges::any_of(tensors_read(script_), holds_it) ||
           std::ranges::any_of(script_.buffers, holds_it);
  }

  // A stage for `value`, so that the planner can choose between storing and repeating it.
  Expr stored(const std::string& name, const Expr& value) {
    const auto [axes, guard] = domain_of(value);
    if (!is_no_larger_than_a_tensor(axes)) return value;
    return ir::load(
        make_stage(fresh_name(name), axes, {}, {}, choice(guard, value, constant(value.dtype(), 0))),
        {axes.begin(), axes.end()});
  }

  Expr reduced(const std::string& name, Op op, const Axis& axis, Expr term) {
    const Reducer reducer = reducer_for(op, term.dtype());
    const Expr& start = reducer.start()[0];
    std::vector<Axis> steps = {axis};
    // A reduction of reductions is one over all their axes.
    Expr inner = term;
    Expr counts;
    for (; inner->op == Op::select && ir::same(inner->args[2], start); inner = Expr(inner->args[1]))
      counts = both(counts, inner->args[0]);
    const StagePtr source = inner->op == Op::load ? inner->tensor.stage() : nullptr;
    if (contains(made_, source) && source->reducer && source->reducer->name() == reducer.name()) {
      ir::Substitution position;
      for (size_t i = 0; i < source->axes.size(); ++i) position[source->axes[i]] = inner->args[i];
      const auto moves_it = [&](const Expr& index) { return ir::uses(index, axis); };
      if (std::ranges::any_of(inner->args, moves_it)) {
        term = choice(counts, ir::substitute(source->values[0], position), start);
        steps.insert(steps.end(), source->reduction_axes.begin(), source->reduction_axes.end());
      }
    }
    const auto [axes, guard] = domain_of(term);
    return ir::load(make_stage(fresh_name(name), axes, steps, reducer, choice(guard, term, start)),
                    {axes.begin(), axes.end()});
  }

  Tensor make_stage(const std::string& name, std::vector<Axis> axes, std::vector<Axis> steps,
                    std::optional<Reducer> reducer, const Expr& value) {
    ir::Substitution renewed;
    std::set<std::string> taken;
    TensorSpec result{name, value.dtype()};
    for (const Axis& axis : axes) result.shape.push_back(axis.extent());
    for (std::vector<Axis>* list : {&axes, &steps}) {
      for (Axis& axis : *list) {
        std::string label = name_of(axis);
        std::ranges::replace(label, '.', '_');
        while (!taken.insert(label).second) label += '_';
        const Axis own(label, axis.extent(), script_.where);
        renewed[std::exchange(axis, own)] = own;
      }
    }
    return Tensor(made_.emplace_back(std::make_shared<const Stage>(
        Stage{.kind = StageKind::compute,
              .name = name,
              .results = {result},
              .where = script_.where,
              .axes = axes,
              .reduction_axes = steps,
              .values = {Facts().with_axes(axes).with_axes(steps).simplify(ir::substitute(value, renewed))},
              .reducer = std::move(reducer)})));
  }

  [[nodiscard]] std::string name_of(const Axis& axis) const {
    for (const auto& [array, contents] : arrays_) {
      const auto found = std::ranges::find(contents.axes, axis.node(), &Expr::node);
      if (found != contents.axes.end()) return contents.names[found - contents.axes.begin()];
    }
    return axis.name();
  }

  [[nodiscard]] std::string fresh_name(const std::string& hint) const {
    std::string name = script_.name + "_" + hint;
    const auto has_it = [&](const ScheduledStage& each) {
      return each.name() == name || contains(each.results, name, &Tensor::name);
    };
    for (int number = 2;
         contains(made_, name, &Stage::name) || contains(stages_.op.inputs(), name, &Tensor::name) ||
         std::ranges::any_of(stages_.all, has_it);
         ++number)
      name = fmt::format("{}_{}{}", script_.name, hint, number);
    return name;
  }

  void add_with_sources(const StagePtr& stage) {
    if (!contains(made_, stage) || contains(ordered_, stage)) return;
    const auto is_constant = [](const Axis& axis) { return axis.extent().as_integer().has_value(); };
    if (!is_no_larger_than_a_tensor(stage->axes) &&
        !(std::ranges::all_of(stage->axes, is_constant) && likely_count(stage->axes) <= most_extra_results))
      throw IllegalEdit{
          fmt::format("the reduction '{}' would be larger than any tensor of the script", stage->name)};
    for (const Tensor& source : tensors_read(*stage)) add_with_sources(source.stage());
    ordered_.push_back(stage);
  }

  const ScheduledStages& stages_;
  const Stage& script_;
  std::map<Tensor, Contents> arrays_;
  ir::Substitution variables_;
  std::vector<Axis> loops_;
  Expr guard_;  ///< What the branches around this point have tested, if any.
  std::vector<StagePtr> made_, ordered_;
};

}  // namespace

std::variant<std::vector<StagePtr>, std::string> translated(const ScheduledStages& stages,
                                                            const ScheduledStage& script) {
  const auto is_updating = [&](const Tensor& result) { return stages.op.updates().contains(result.name()); };
  if (std::ranges::any_of(script.results, is_updating)) return "it updates an input in place";
  try {
    return Translator(stages, script.stage).run();
  } catch (const IllegalEdit& illegal) {
    return illegal.reason;
  } catch (const Error& error) {
    // Many statements in a row can make a formula that is too deep.
    return error.what();
  }
}

}  // namespace weft::scripts
