// Replaces `Repeat`, `Break` and `Continue` with counted loops and a state variable, since Halide has only
// counted loops.

#include "emit/jumps.h"

#include "weft/runtime/fail.h"

namespace weft {
namespace {

enum State : uint8_t { running, continuing, ended };

// A loop that can end early runs in chunks, under nested loops that test its state. Leaving skips only the
// rest of a chunk and a few tests on each level. These numbers allow over 10^11 iterations.
constexpr int chunk_levels = 3;
constexpr int chunks_per_level = 6;
// A chunk is a quarter of the iterations done so far, so the skipped ones are a small share of the work.
constexpr int chunk_growth_shift = 2;
constexpr int shortest_chunk = 8;
constexpr int longest_chunk = 1 << 30;  // Its counter is an i32.
// Up to this extent, a loop just tests its state in every iteration.
constexpr int longest_unchunked_loop = 2 * chunk_levels * chunks_per_level;

// Whether `statement` holds a `Jump` that belongs to the loop around it.
template <class Jump>
bool jumps(const Stmt& statement) {
  if (statement.as<stmt::For>() != nullptr || statement.as<stmt::Repeat>() != nullptr) return false;
  bool found = statement.as<Jump>() != nullptr;
  ir::map_parts(statement, std::identity(), [&](const Stmt& inner) {
    found = found || jumps<Jump>(inner);
    return inner;
  });
  return found;
}

Stmt counted(const Expr& extent, const Stmt& body) {
  return stmt::For{ir::index_variable("round"), ir::integer(0), extent, LoopKind::serial, body};
}

class LoopState {
 public:
  [[nodiscard]] Stmt set(State value) const { return stmt::Store{state_, {}, ir::integer(value)}; }
  [[nodiscard]] Expr is(State value) const { return ir::load(state_, {}) == ir::integer(value); }
  [[nodiscard]] Stmt if_running(const Stmt& body) const { return stmt::If{is(running), body}; }
  [[nodiscard]] Stmt declare(const Stmt& body) const {
    return stmt::Allocate{state_, Memory::registers, ir::sequence({set(running), body})};
  }

  /// One iteration, in which each jump sets the state and what follows it is skipped.
  [[nodiscard]] Stmt iteration(const Stmt& body) const {
    const Stmt resume = jumps<stmt::Continue>(body) ? Stmt(stmt::If{is(continuing), set(running)}) : Stmt();
    return ir::sequence({skipping(body), resume});
  }

 private:
  [[nodiscard]] Stmt skipping(const Stmt& statement) const {
    const auto leaves = [](const Stmt& each) {
      return jumps<stmt::Break>(each) || jumps<stmt::Continue>(each);
    };
    if (!leaves(statement)) return statement;
    if (statement.as<stmt::Break>() != nullptr) return set(ended);
    if (statement.as<stmt::Continue>() != nullptr) return set(continuing);
    const auto* block = statement.as<stmt::Block>();
    if (block == nullptr)
      return ir::map_parts(statement, std::identity(), [&](const Stmt& inner) { return skipping(inner); });
    Stmt rest;
    for (auto each = block->statements.rbegin(); each != block->statements.rend(); ++each) {
      rest = ir::sequence({skipping(*each), leaves(*each) && rest.defined() ? if_running(rest) : rest});
    }
    return rest;
  }

  Tensor state_ = ir::storage("loop state", i32, {});
};

// Runs `iteration(number)` for numbers from 0 until the state says to stop, or `limit` iterations have run.
Stmt in_chunks(const LoopState& state, const Expr& limit, std::set<Tensor>& lockstep,
               const std::function<Stmt(const Expr&)>& iteration) {
  const Tensor done = *lockstep.insert(ir::storage("rounds done", i64, {})).first;
  const Expr first = ir::variable("first", i64);
  const Expr count = ir::variable("count", i64);
  const Expr step = ir::index_variable("step");
  const Expr wanted = clamp(first >> chunk_growth_shift, shortest_chunk, longest_chunk);
  const Stmt chunk = ir::sequence({
      stmt::For{step, ir::integer(0), cast(i32, count), LoopKind::serial,
                state.if_running(iteration(first + step))},
      stmt::Store{done, {}, first + wanted},
      stmt::If{first + count >= limit, state.set(ended)},
  });
  Stmt loops = stmt::Let{first, ir::load(done, {}), stmt::Let{count, min(wanted, limit - first), chunk}};
  for (int level = 0; level < chunk_levels; ++level)
    loops = counted(ir::integer(chunks_per_level), state.if_running(loops));
  return stmt::Allocate{done, Memory::registers,
                        ir::sequence({stmt::Store{done, {}, ir::integer(0, i64)}, loops})};
}

Stmt without_own_jumps(const Stmt& statement, std::set<Tensor>& lockstep) {
  const LoopState state;
  if (const auto* loop = statement.as<stmt::Repeat>()) {
    const Stmt iterations = in_chunks(state, highest(i64), lockstep,
                                      [&](const Expr& /*number*/) { return state.iteration(loop->body); });
    const std::string message =
        ir::escape_message(located(statement->where, "the loop has not ended after 10^11 iterations"));
    return state.declare(ir::sequence({iterations, stmt::Assert{state.is(ended), message}}));
  }
  const auto* loop = statement.as<stmt::For>();
  if (loop == nullptr) return statement;
  stmt::For result = *loop;
  if (!jumps<stmt::Break>(loop->body)) {
    if (jumps<stmt::Continue>(loop->body)) result.body = state.declare(state.iteration(loop->body));
    return {result, statement->where};
  }
  if (loop->extent.as_integer().value_or(INT32_MAX) <= longest_unchunked_loop) {
    result.body = state.if_running(state.iteration(loop->body));
    return state.declare(result);
  }
  const Expr begin = ir::variable("begin", i32);
  const Expr extent = ir::variable("extent", i32);
  const Stmt iterations = in_chunks(state, cast(i64, max(extent, 0)), lockstep, [&](const Expr& number) {
    return stmt::Let{loop->counter, begin + cast(i32, number), state.iteration(loop->body)};
  });
  return stmt::Let{begin, loop->begin, stmt::Let{extent, loop->extent, state.declare(iterations)}};
}

}  // namespace

Stmt without_jumps(const Stmt& statement, std::set<Tensor>& lockstep) {
  return ir::rewrite(statement, [&](const Stmt& each) { return without_own_jumps(each, lockstep); });
}

}  // namespace weft
