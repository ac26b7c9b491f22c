// Derives a script. Each statement gets a forward form, which writes on tapes what it is about to overwrite,
// and a backward form, which puts that back and passes the adjoints on.
//
// A loop whose iterations hand on no values needs no tape: its backward form runs each iteration forward
// again.

#include <algorithm>
#include <ranges>

#include <utility>
#include "gradient/adjoints.h"
#include "gradient/statements.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/sizes.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/fail.h"

namespace weft::derive {
namespace {

using Indices = std::vector<Expr>;

struct Passes {
  Stmt forward, backward;
};

/// Statements that run forward and at once backward, with the tapes between the two.
struct Region {
  std::vector<Tensor> tapes = {};
  std::vector<Stmt> loops = {};  ///< Those around the statement in hand, inside the region.
};

template <class Kind>
bool has(const Stmt& statement) {
  bool found = false;
  ir::visit(statement, [&](const Stmt& each) { found |= each.as<Kind>() != nullptr; });
  return found;
}

bool has_branches(const Stmt& body) {
  bool found = has<stmt::If>(body);
  ir::visit_exprs(body, [&](const Expr& node) {
    found |= is_float(node.dtype()) && (node->op == Op::select || node->op == Op::pick);
  });
  return found;
}

class Reversal {
 public:
  Reversal(const Stage& stage, const Seeds& seeds, Adjoints& adjoints)
      : stage_(stage),
        body_(without_jumps(with_reads_in_place(stage.body))),
        adjoints_(adjoints),
        activity_(adjoints.activity),
        has_branches_(has_branches(body_)) {
    activity_.follow(body_);
    Tensors seeded;
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (seeds[i]) seeded.insert(stage.buffers[i]);
    }
    activity_.keep_only_for(seeded, body_);
    for (size_t i = 0; i < seeds.size(); ++i) {
      has_branches_ |= seeds[i] && seeds[i]->is_taken.defined();
      if (activity_.is_active(stage.buffers[i])) start_from(stage.buffers[i], seeds[i]);
    }
  }

  void derive() {
    Stmt body = joined(body_, {});
    for (const auto& [adjoint, start] : copies_)
      body = stmt::Allocate{adjoint, Memory::automatic, ir::sequence({start, body})};
    for (const Tensor& buffer : stage_.buffers) body = stmt::Allocate{buffer, Memory::automatic, body};
    std::vector<Tensor> parts;
    for (const Tensor& source : sources_) parts.push_back(sums_.at(source));
    if (parts.empty()) return;
    body = only_for({parts.begin(), parts.end()}, body);
    body = renewed(body, [&](const std::string& name) { return adjoints_.names.unused(name); });
    for (const Tensor& part : parts | std::views::reverse)
      body = ir::sequence({zeroed(part, stage_.where), with_plain_store(part, body)});
    const StagePtr backward =
        script_stage(adjoints_.names.unused(stage_.name + "_backward"), parts, body, stage_.where);
    for (size_t i = 0; i < sources_.size(); ++i)
      adjoints_.add_whole(sources_[i], Tensor(backward, i), has_branches_);
  }

 private:
  // An adjoint changes as stores are undone, so it is a copy, unless none of them hides another.
  void start_from(const Tensor& buffer, const std::optional<Adjoint>& seed) {
    bool only_adds = true, has_plain_fill = true;
    const Stmt unfilled = ir::rewrite(body_, [&](const Stmt& each) {
      if (!is_fill(each) || !writes_of(each).contains(buffer)) return each;
      has_plain_fill &= !is_active(each, true);
      return Stmt();
    });
    ir::visit(unfilled, [&](const Stmt& each) {
      if (const auto* store = each.as<stmt::Store>(); store != nullptr && store->tensor == buffer)
        only_adds &= increment_of(*store).defined();
    });
    if (seed && has_plain_fill && !reads_of(body_).contains(buffer) &&
        (only_adds || is_written_once(buffer, body_))) {
      given_.emplace(buffer, *seed);
      return;
    }
    const Tensor& copy = sums_[buffer] =
        storage_like(buffer, "d_" + buffer.name(), adjoint_type(buffer.dtype()));
    const auto copied = [&](const Indices& at) {
      return Stmt(stmt::Store{copy, at, seed->at(at).value}, stage_.where);
    };
    copies_.emplace_back(copy, seed ? fill_loops(copy, {copy.shape().begin(), copy.shape().end()}, copied)
                                    : zeroed(copy, stage_.where));
  }

  // The fill can then be left out.
  static Stmt with_plain_store(const Tensor& part, const Stmt& body) {
    if (!is_written_once(part, body)) return body;
    return ir::rewrite(body, [&](const Stmt& each) {
      const auto* store = each.as<stmt::Store>();
      return store == nullptr || store->tensor != part
                 ? each
                 : Stmt(stmt::Store{part, store->indices, increment_of(*store)}, each->where);
    });
  }

  /// Whether it stores to active storage or, `by_value`, stores an active value.
  [[nodiscard]] bool is_active(const Stmt& statement, bool by_value = false) const {
    bool found = false;
    ir::visit(statement, [&](const Stmt& each) {
      if (const auto* store = each.as<stmt::Store>())
        found |= by_value ? activity_.is_active(store->value) : activity_.is_active(store->tensor);
    });
    return found;
  }

  [[nodiscard]] SourceLocation place_of(const Stmt& statement) const {
    return statement->where.line() == 0 ? stage_.where : statement->where;
  }

  // Stores to `unread` are left out of the forward form.
  Stmt joined(const Stmt& body, const Tensors& unread) {
    Region outer = std::exchange(region_, {});
    const Passes passes = reverse(body);
    Stmt all = ir::sequence({without_stores_to(unread, passes.forward), passes.backward});
    for (const Tensor& tape : region_.tapes) all = stmt::Allocate{tape, Memory::automatic, all};
    region_ = std::move(outer);
    return all;
  }

  [[nodiscard]] Expr most_iterations(const Stmt& statement) const {
    const stmt::For& loop = *statement.as<stmt::For>();
    if (is_made_of_sizes(loop.extent)) return max(loop.extent, 0);
    if (const Expr high = facts_.bounds(loop.extent, Facts()).high;
        high.defined() && is_made_of_sizes(high) && high.as_integer().value_or(0) < largest_real_bound)
      return Facts().simplify(max(high, 0));
    // The tape's own index is checked, should this be too few.
    Expr longest;
    ir::visit_exprs(loop.body, [&](const Expr& node) {
      for (size_t axis = 0; node->op == Op::load && axis < node->args.size(); ++axis) {
        if (!ir::uses(node->args[axis], loop.counter)) continue;
        longest = longest.defined() ? max(longest, node->tensor.dim(axis)) : Expr(node->tensor.dim(axis));
      }
    });
    if (!longest.defined())
      fail_at(place_of(statement),
              "the gradient needs a bound on the iterations of loop '{}'; give it one with min()",
              loop.counter->name);
    return Facts().simplify(longest);
  }

  /// A new tape with room for `shape` in each iteration, and where that starts in this one.
  std::pair<Tensor, Indices> new_tape(const std::string& name, DType dtype,
                                      const std::vector<Dim>& shape = {}) {
    Indices extents, at;
    for (const Stmt& each : region_.loops) {
      extents.push_back(most_iterations(each));
      at.push_back(Facts().simplify(each.as<stmt::For>()->counter - each.as<stmt::For>()->begin));
    }
    extents.insert(extents.end(), shape.begin(), shape.end());
    return {region_.tapes.emplace_back(ir::storage(name + "_tape", dtype, extents, stage_.where)), at};
  }

  /// The statement that keeps `value`, and what it was.
  std::pair<Stmt, Expr> taped(const std::string& name, const Expr& value) {
    const auto [tape, at] = new_tape(name, value.dtype());
    return {Stmt(stmt::Store{tape, at, value}, stage_.where), ir::load(tape, at)};
  }

  Passes taped_whole(const Tensor& storage) {
    const auto [tape, start] = new_tape(storage.name(), storage.dtype(), storage.shape());
    const auto copy = [&, &tape = tape, &start = start](bool is_back) {
      const std::vector<Axis> axes = axes_for(storage.shape(), "kept");
      const Indices at(axes.begin(), axes.end());
      Indices on_tape = start;
      on_tape.insert(on_tape.end(), at.begin(), at.end());
      const stmt::Store store = is_back ? stmt::Store{storage, at, ir::load(tape, on_tape)}
                                        : stmt::Store{tape, on_tape, ir::load(storage, at)};
      return loops_over(axes, Stmt(store, stage_.where), stage_.where);
    };
    return {copy(false), copy(true)};
  }

  Tensor sum_for(const Expr& leaf) {
    if (leaf->op == Op::variable) return variable_sums_.at(leaf);
    const Tensor& source = leaf->tensor;
    if (!sums_.contains(source)) {
      sources_.push_back(source);
      sums_[source] =
          storage_like(source, adjoints_.names.unused("d_" + source.name() + "_from_" + stage_.name),
                       adjoint_type(source.dtype()));
    }
    return sums_.at(source);
  }

  // With branches, an adjoint of 0 may be that of a value that was never used.
  Stmt pulled(const Expr& value, const Expr& adjoint, const SourceLocation& where,
              const Stmt& meanwhile = {}) {
    const Expr held = ir::variable("adjoint", adjoint.dtype());
    std::vector<Stmt> steps = {meanwhile};
    for (Leaf leaf : pull_back(value, {{}, held}, activity_, where)) {
      if (has_branches_ && !ir::same(leaf.flow.value, held))
        leaf.flow.value = select(held != 0, leaf.flow.value, 0);
      steps.push_back(added(sum_for(leaf.node), leaf.node->args, leaf.flow, where));
    }
    return {stmt::Let{held, adjoint, ir::sequence(steps)}, where};
  }

  Passes reverse(const Stmt& statement) {
    if (!statement.defined()) return {};
    if (!is_active(statement)) {
      const Tensors written = writes_of(statement);
      touched_.insert(written.begin(), written.end());
      if (!overlap(written, needed_)) return {statement, {}};
      if (has<stmt::Repeat>(statement)) return restoring(statement, written);
    }
    if (const auto* store = statement.as<stmt::Store>()) return reverse(*store, place_of(statement));
    if (const auto* let = statement.as<stmt::Let>()) return reverse(*let, place_of(statement));
    if (const auto* branch = statement.as<stmt::If>()) return reverse(*branch, place_of(statement));
    if (const auto* allocation = statement.as<stmt::Allocate>()) return reverse(*allocation);
    if (statement.as<stmt::For>() != nullptr) return reverse_loop(statement);
    const auto* block = statement.as<stmt::Block>();
    if (block == nullptr)
      fail_at(place_of(statement),
              "a while loop on floats has no gradient; count its iterations and break, or attach one with "
              "with_gradient");
    std::vector<Stmt> forward, backward;
    for (const Stmt& each : block->statements) {
      const Passes passes = reverse(each);
      forward.push_back(passes.forward);
      backward.insert(backward.begin(), passes.backward);
    }
    return {ir::sequence(forward), ir::sequence(backward)};
  }

  Passes restoring(const Stmt& statement, const Tensors& written) {
    Passes all = {statement, {}};
    for (const Tensor& storage : in_order(written, statement)) {
      if (!needed_.contains(storage)) continue;
      const Passes kept = taped_whole(storage);
      all = {ir::sequence({kept.forward, all.forward}), ir::sequence({all.backward, kept.backward})};
    }
    return all;
  }

  // A set is ordered by addresses, and what is derived must not be.
  static std::vector<Tensor> in_order(Tensors tensors, const Stmt& statement) {
    std::vector<Tensor> ordered;
    ir::visit(statement, [&](const Stmt& each) {
      if (const auto* store = each.as<stmt::Store>(); store != nullptr && tensors.erase(store->tensor) > 0)
        ordered.push_back(store->tensor);
    });
    return ordered;
  }

  /// `make`, given variables in place of those of `values` that read what `changed` names.
  Passes with_held(Indices values, const Tensors& changed, const std::function<Stmt(const Indices&)>& make) {
    std::vector<std::pair<Expr, Expr>> lets;
    for (Expr& value : values) {
      if (overlap(reads_of(value), changed))
        value = lets.emplace_back(ir::variable("held", value.dtype()), value).first;
    }
    Stmt statement = make(values);
    for (const auto& [variable, value] : lets) statement = stmt::Let{variable, value, statement};
    return reverse(statement);
  }

  Passes reverse(const stmt::Store& store, const SourceLocation& where) {
    const Tensor& storage = store.tensor;
    if (std::ranges::any_of(store.indices,
                            [&](const Expr& index) { return reads_of(index).contains(storage); }))
      return with_held(store.indices, {storage},
                       [&](const Indices& at) { return Stmt(stmt::Store{storage, at, store.value}, where); });
    Passes passes = {Stmt(store, where), {}};
    needed_.merge(reads_of(passes.forward));
    if (needed_.contains(storage)) {
      const auto [keep, before] = taped(storage.name(), ir::load(storage, store.indices));
      passes = {ir::sequence({keep, passes.forward}),
                Stmt(stmt::Store{storage, store.indices, before}, where)};
    }
    const bool is_first = touched_.insert(storage).second;
    if (!activity_.is_active(storage)) return passes;
    const Expr increment = increment_of(store), &value = increment.defined() ? increment : store.value;
    Stmt cleared;
    if (!given_.contains(storage) && !increment.defined() && !is_first)
      cleared =
          Stmt(stmt::Store{sums_.at(storage), store.indices, constant(sums_.at(storage).dtype(), 0)}, where);
    const Expr adjoint = given_.contains(storage) ? given_.at(storage).at(store.indices).value
                                                  : ir::load(sums_.at(storage), store.indices);
    return {passes.forward, ir::sequence({passes.backward, pulled(value, adjoint, where, cleared)})};
  }

  Passes reverse(const stmt::Let& let, const SourceLocation& where) {
    const Tensors read = reads_of(let.value);
    needed_.insert(read.begin(), read.end());
    const auto [keep, value] = overlap(read, writes_of(let.body)) ? taped(let.variable->name, let.variable)
                                                                  : std::pair(Stmt(), let.value);
    const bool has_adjoint = activity_.is_active(let.variable);
    const Tensor sum = ir::storage("d_" + let.variable->name, adjoint_type(let.variable.dtype()), {}, where);
    if (has_adjoint) variable_sums_[let.variable] = sum;
    const Passes inner = reverse(let.body);
    Stmt backward(stmt::Let{let.variable, value, inner.backward}, where);
    if (has_adjoint)
      backward =
          stmt::Allocate{sum, Memory::automatic,
                         ir::sequence({zeroed(sum, where), backward, pulled(let.value, sum(), where)})};
    return {Stmt(stmt::Let{let.variable, let.value, ir::sequence({keep, inner.forward})}, where), backward};
  }

  Passes reverse(const stmt::If& branch, const SourceLocation& where) {
    const Tensors changed = writes_of(branch);
    if (overlap(reads_of(branch.condition), changed))
      return with_held({branch.condition}, changed, [&](const Indices& held) {
        return Stmt(stmt::If{held[0], branch.then, branch.otherwise}, where);
      });
    needed_.merge(reads_of(branch.condition));
    const Passes then = reverse(branch.then), otherwise = reverse(branch.otherwise);
    return {Stmt(stmt::If{branch.condition, then.forward, otherwise.forward}, where),
            Stmt(stmt::If{branch.condition, then.backward, otherwise.backward}, where)};
  }

  // The backward form starts from what the storage held at its end.
  Passes reverse(const stmt::Allocate& allocation) {
    const Tensor& storage = allocation.tensor;
    needed_.erase(storage);
    touched_.erase(storage);
    const Tensor sum = storage_like(storage, "d_" + storage.name(), adjoint_type(storage.dtype()));
    if (activity_.is_active(storage)) sums_[storage] = sum;
    Passes passes = reverse(allocation.body);
    if (activity_.is_active(storage))
      passes.backward =
          stmt::Allocate{sum, Memory::automatic, ir::sequence({zeroed(sum, stage_.where), passes.backward})};
    if (region_.loops.empty()) {
      region_.tapes.push_back(storage);
      return passes;
    }
    const Passes kept = needed_.contains(storage) ? taped_whole(storage) : Passes();
    return {stmt::Allocate{storage, Memory::automatic, ir::sequence({passes.forward, kept.forward})},
            stmt::Allocate{storage, Memory::automatic, ir::sequence({kept.backward, passes.backward})}};
  }

  Passes reverse_loop(const Stmt& statement) {
    const stmt::For& loop = *statement.as<stmt::For>();
    const SourceLocation where = place_of(statement);
    const Tensors changed = writes_of(statement);
    const auto with_body = [&](const Stmt& body, const Expr& begin, const Expr& extent) {
      return Stmt(stmt::For{loop.counter, begin, extent, LoopKind::serial, body, nullptr, loop.keeps_order},
                  statement->where);
    };
    if (overlap(reads_of(loop.begin), changed) || overlap(reads_of(loop.extent), changed))
      return with_held({loop.begin, loop.extent}, changed,
                       [&](const Indices& held) { return with_body(loop.body, held[0], held[1]); });
    // The first fill hides nothing, and has nothing to pass on.
    if (is_fill(statement) && !overlap(changed, touched_) && !is_active(statement, true)) {
      touched_.insert(changed.begin(), changed.end());
      return {statement, {}};
    }
    needed_.merge(reads_of(statement));
    touched_.insert(changed.begin(), changed.end());
    const bool hands_on = overlap(changed, needed_);
    const Facts around = std::exchange(facts_, facts_.with_loop(loop.counter, loop.begin, loop.extent));
    Passes passes = {statement, {}};
    if (hands_on) {
      region_.loops.push_back(statement);
      passes = reverse(loop.body);
      passes.forward = with_body(passes.forward, loop.begin, loop.extent);
      region_.loops.pop_back();
    } else {
      passes.backward = joined(loop.body, changed);
    }
    facts_ = around;

    // It is no fill, even if it was made of one.
    ExprNode node = *loop.counter.node();
    node.where = where;
    const Expr counter = ir::make(node);
    const bool has_order = hands_on || overwrites(loop.body, changed);
    const Expr old = has_order ? Facts().simplify(loop.begin + (loop.extent - 1 - counter)) : counter;
    return {passes.forward,
            Stmt(stmt::For{counter, has_order ? ir::integer(0) : loop.begin, loop.extent, LoopKind::serial,
                           ir::substitute(passes.backward, {{loop.counter, old}})},
                 where)};
  }

  [[nodiscard]] bool overwrites(const Stmt& body, const Tensors& outer) const {
    bool found = false;
    ir::visit(body, [&](const Stmt& each) {
      const auto* store = each.as<stmt::Store>();
      found |= store != nullptr && outer.contains(store->tensor) && sums_.contains(store->tensor) &&
               !increment_of(*store).defined();
    });
    return found;
  }

  const Stage& stage_;
  Stmt body_;
  Adjoints& adjoints_;
  Activity activity_;
  bool has_branches_;

  std::map<Tensor, Adjoint> given_;              ///< Outputs whose adjoints are read as they come.
  std::vector<std::pair<Tensor, Stmt>> copies_;  ///< The adjoints of the others, with what starts them.
  std::map<Tensor, Tensor> sums_;
  std::map<Expr, Tensor, ir::Before> variable_sums_;
  std::vector<Tensor> sources_;  ///< The tensors from outside that have a sum.

  Region region_;
  Facts facts_;
  /// The storage that has been read so far, whose values the backward form needs again, and that written so
  /// far.
  Tensors needed_, touched_;
};

}  // namespace

void derive_script(const Stage& stage, const Seeds& seeds, Adjoints& adjoints) {
  Reversal(stage, seeds, adjoints).derive();
}

}  // namespace weft::derive
