// Draws a schedule for a random script, and keeps the directives that are accepted.

#include "schedules/script/random_script.h"
#include "weft/dsl/stage.h"
#include "weft/schedules/lower.h"

namespace weft::test {
namespace {

using Names = std::vector<std::string>;

// `loops` becomes the names that there are if the directive is accepted.
Schedule loop_directive(Names& loops, Dice& dice) {
  const size_t position = dice.below(loops.size());
  const std::string loop = loops[position];
  const std::string next = loops[(position + 1) % loops.size()];
  const int factor = dice.any({1, 2, 3, 4, 8, 16, 32});
  const auto replace = [&](size_t count, const Names& names) {
    const auto first = loops.begin() + static_cast<ptrdiff_t>(position);
    loops.insert(loops.erase(first, std::min(first + static_cast<ptrdiff_t>(count), loops.end())),
                 names.begin(), names.end());
  };
  const Schedule none;
  switch (dice.below(14)) {
    case 0:
      replace(1, {loop + ".outer", loop + ".inner"});
      return none.split("s", loop, factor);
    case 1:
      replace(2, {loop + ".outer", next + ".outer", loop + ".inner", next + ".inner"});
      return none.tile("s", {loop, next}, {dice.any({2, 3}), factor});
    case 2:
      replace(2, {loop + next});
      return none.fuse("s", {loop, next}, loop + next);
    case 3:
      replace(2, {next, loop});
      return none.reorder("s", {next, loop});
    case 4:
      replace(1, {loop + ".outer", loop + ".inner"});
      return none.unroll("s", loop, 2);
    case 5:
      return dice.one_in(6) ? none.unroll("s", loop) : none.vectorize("s", loop);
    case 6:
    case 7:
      replace(1, {loop + ".outer", loop + ".inner"});
      return none.vectorize("s", loop, factor);
    case 8:
      replace(1, {loop + ".outer", loop + ".inner"});
      return none.unroll("s", loop, 3).rfactor("s", loop + ".inner", "partial");
    case 9:
      return none.distribute("s", loop);
    case 10:
      return none.join("s", loop, dice.any(loops));
    default:
      return none.parallel("s", loop);
  }
}

Schedule storage_directive(const Names& loops, const Names& arrays, const std::string& fresh, Dice& dice) {
  const std::string loop = dice.any(loops);
  const std::string array = dice.any(arrays);
  const std::string operand = dice.any({"a", "a", "b", "before"});
  const Schedule none;
  switch (dice.below(11)) {
    case 0:
      return none.cache_read("s", operand, fresh).compute_at(fresh, "s", loop);
    case 1:
      return none.pack("s", operand, fresh);
    case 2:
    case 3:
      return none.cache_write(array, fresh).compute_at(fresh, "s", loop);
    case 4:
      return none.storage_order(array, {"i1", "i0"});
    case 5:
      return none.store_in_registers(array);
    case 6:
      return none.prefetch("s", loop, dice.one_in(2) ? operand : array, 1);
    case 7:
      return none.partition("s", loop);
    case 8:
      return dice.one_in(2) ? none.compute_inline("before") : none.compute_at("before", "s", loop);
    default:
      return none.compute_at("after", "s", loop);
  }
}

}  // namespace

void add_random_directives(RandomScript& script, Dice& dice) {
  Names loops;
  Names arrays = {"y", "z"};
  for (const StagePtr& stage : script.op.stages()) {
    ir::visit(stage->body, [&](const Stmt& statement) {
      const auto* loop = statement.as<stmt::For>();
      if (loop != nullptr && loop->counter->name.starts_with("i")) loops.push_back(loop->counter->name);
      if (const auto* allocation = statement.as<stmt::Allocate>())
        arrays.push_back(allocation->tensor.name());
    });
  }
  const auto is_accepted = [&](const Schedule& more) {
    try {
      static_cast<void>(lower(script.op, script.schedule.then(more)));
      script.schedule = script.schedule.then(more);
      return true;
    } catch (const Error&) {
      ++script.refused;
      return false;
    }
  };
  if (dice.one_in(3) && is_accepted(Schedule().as_compute("s"))) return;
  for (int tries = 0; tries < 10 && script.schedule.directives().size() < 5; ++tries) {
    Names renamed = loops;
    const std::string fresh = "copy" + std::to_string(tries);
    if (is_accepted(dice.one_in(2) ? loop_directive(renamed, dice)
                                   : storage_directive(loops, arrays, fresh, dice)))
      loops = renamed;
  }
}

}  // namespace weft::test
