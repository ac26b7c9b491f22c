// Writes random scripts and schedules from a seed. Each random draw is a statement of its own, since
// compilers differ in the order of a call's arguments.

#include "schedules/script/random_script.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "support/checks.h"
#include "weft/dsl/script.h"
#include "weft/dsl/stage.h"
#include "weft/schedules/lower.h"

namespace weft::test {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  int below(size_t count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <class List>
  auto& any(List& list) {
    return list[below(list.size())];
  }
  template <class T>
  T any(std::initializer_list<T> list) {
    return list.begin()[below(list.size())];
  }

 private:
  std::mt19937 random_;
};

class ScriptWriter {
 public:
  ScriptWriter(Script& s, Dice& dice, const std::vector<Tensor>& inputs, std::vector<DType> types)
      : s_(s), dice_(dice), inputs_(inputs), types_(std::move(types)), extents_(inputs[0].shape()) {}

  std::vector<Array> write() {
    arrays_ = {s_.output("y", types_[0], extents_, dice_.below(2)),
               s_.output("z", types_[1], {extents_[1]}, 1)};
    std::vector<Array> outputs = arrays_;
    if (dice_.one_in(3)) statement(0);
    do {
      loop(dice_.one_in(3) ? 3 : 2);
    } while (dice_.one_in(5));
    return outputs;
  }

 private:
  struct Counter {
    Expr value;
    int axis;  // The extent that it stays below.
  };

  std::string fresh(const std::string& prefix) { return prefix + std::to_string(names_++); }

  // A loop's body is recorded twice, and must draw the same numbers both times.
  auto rewinder() {
    return [this, dice = dice_, budget = budget_, names = names_] {
      dice_ = dice;
      budget_ = budget;
      names_ = names;
    };
  }

  // Mostly the counter that runs over this extent, so that many loops are independent.
  Expr index(const Dim& extent, bool may_stray) {
    std::vector<Expr> fitting;
    for (const Counter& counter : counters_) {
      if (extents_[counter.axis].node() == extent.node()) fitting.push_back(counter.value);
    }
    const Expr plain = fitting.empty() ? Expr(0) : dice_.any(fitting);
    switch (dice_.below(may_stray ? 8 : 24)) {
      case 0:
        return extent - 1 - plain;
      case 1:
        return clamp(plain + dice_.any({-2, -1, 1, 3}), 0, extent - 1);
      case 2:
        return value(i32, 1) % extent;
      case 3:
        return dice_.one_in(12) ? plain + 1 : plain / 2;
      default:
        return plain;
    }
  }

  std::vector<Expr> indices(const std::vector<Dim>& shape, bool may_stray) {
    std::vector<Expr> at;
    for (const Dim& extent : shape) at.push_back(index(extent, may_stray));
    return at;
  }

  Expr guarded_read(const Array& array) {
    std::vector<Expr> at = indices(array.shape(), false);
    at.back() = value(i32, 0) % 32 - 4;
    return select(at.back() >= 0 && at.back() < array.shape().back(), array(at), 1);
  }

  Expr leaf() {
    const int kind = dice_.below(12);
    if (kind < 2 && !variables_.empty()) return dice_.any(variables_);
    if (kind < 4 && !snapshots_.empty()) return dice_.any(snapshots_);
    if (kind == 4 && !counters_.empty()) return dice_.any(counters_).value;
    if (kind == 5) return dice_.below(9) - 3;
    if (kind == 6) {
      const Array& array = dice_.any(arrays_);
      return dice_.one_in(4) ? guarded_read(array) : Expr(array(indices(array.shape(), false)));
    }
    const Tensor& tensor = dice_.any(inputs_);
    return tensor(indices(tensor.shape(), true));
  }

  Expr value(DType type, int depth) {
    if (depth == 0 || dice_.one_in(4)) return cast(type, leaf());
    if (dice_.one_in(8)) return cast(type, value(dice_.any(types_), depth - 1));
    const Expr a = value(type, depth - 1);
    const Expr b = value(type, depth - 1);
    if (a.as_integer() && b.as_integer()) return a;
    using Binary = Expr (*)(const Operand&, const Operand&);
    switch (dice_.below(5)) {
      case 0:
        return select(condition(depth - 1), a, b);
      case 1:
        // Inside abs, a product cannot fuse with a sum.
        return abs(a * b);
      case 2:
        if (is_float(type)) return floor(a / b);
        return dice_.any<Binary>(
            {operator/, operator%, trunc_div, operator&, operator^, operator<<, operator>>})(a, b);
      case 3:
        if (is_float(type)) return abs(dice_.any<Binary>({min, max})(a, b));
        return dice_.any<Binary>({min, max})(a, b);
      default:
        return dice_.one_in(2) ? a + b : a - b;
    }
  }

  Expr condition(int depth) {
    if (depth > 0 && dice_.one_in(4)) {
      const Expr first = condition(depth - 1);
      const Expr second = condition(depth - 1);
      return dice_.one_in(2) ? first && second : !first || second;
    }
    if (!counters_.empty() && dice_.one_in(3)) {
      const Expr counter = dice_.any(counters_).value;
      const int number = dice_.below(4);
      return dice_.any({counter % 3 == number, counter < number * 2, counter != number});
    }
    const DType type = dice_.any(types_);
    const Expr a = value(type, depth);
    const Expr b = value(type, 0);
    return dice_.any({a < b, a >= b, a != b});
  }

  void scoped(const std::function<void()>& body) {
    auto outside = std::tuple(arrays_, snapshots_, counters_);
    const size_t variables = variables_.size();
    body();
    std::tie(arrays_, snapshots_, counters_) = std::move(outside);
    while (variables_.size() > variables) variables_.pop_back();
  }

  void block(int depth) {
    scoped([&] {
      while (budget_ > 0 && !dice_.one_in(3)) statement(depth);
      store();
    });
  }

  void store() {
    --budget_;
    if (!variables_.empty() && dice_.one_in(3)) {
      Var& variable = dice_.one_in(2) ? variables_.back() : dice_.any(variables_);
      variable += value(variable.dtype(), 1);
      return;
    }
    const Array array = dice_.one_in(2) ? arrays_[0] : dice_.any(arrays_);
    const std::vector<Expr> at = indices(array.shape(), false);
    Expr stored = value(array.dtype(), 2);
    // So that what the variables hold shows in the outputs.
    if (!variables_.empty()) stored = stored + cast(array.dtype(), variables_.back());
    array(at) = dice_.one_in(3) ? array(at) + stored : stored;
  }

  void loop(int depth) {
    const int axis =
        counters_.size() < 2 && !dice_.one_in(5) ? static_cast<int>(counters_.size()) : dice_.below(2);
    Expr begin = 0;
    Expr end = extents_[axis];
    int step = 1;
    switch (dice_.below(12)) {
      case 0:
        begin = dice_.below(3);
        step = dice_.any({1, 2, 3});
        break;
      case 1:
        begin = std::exchange(end, -1) - 1;
        step = dice_.any({-1, -2});
        break;
      case 2:
        end = value(i32, 1) % extents_[axis];
        if (dice_.one_in(2)) begin = std::exchange(end, extents_[axis]);
        break;
      case 3:
        if (!counters_.empty()) end = min(counters_.back().value + 1, end);
        break;
      default:
        break;
    }
    ++loops_;
    const LoopRange range = s_.range(fresh("i"), begin, end, step);
    const auto rewind = rewinder();
    for (const Expr& counter : range) {
      rewind();
      scoped([&] {
        counters_.push_back({counter, axis});
        depth > 1 && counters_.size() == 1 && !dice_.one_in(3) ? loop(depth - 1) : block(depth - 1);
      });
    }
    --loops_;
  }

  void repeat(int depth) {
    Var left = s_.var(fresh("left"), value(i32, 1) % 13);
    ++loops_;
    const auto rewind = rewinder();
    s_.loop_while([&] { return left > 0; },
                  [&] {
                    rewind();
                    left -= 1;
                    block(depth - 1);
                  });
    --loops_;
  }

  void statement(int depth) {
    --budget_;
    const DType type = dice_.any(types_);
    const int kind = dice_.below(20);
    if (kind < 3) {
      const Expr initial = value(type, 1);
      variables_.push_back(s_.var(fresh("v"), initial));
    } else if (kind < 5) {
      const Expr snapshot = value(type, 1);
      snapshots_.push_back(dice_.one_in(2) ? snapshot : s_.let(fresh("c"), snapshot));
    } else if (kind < 7) {
      const Dim extent = dice_.one_in(2) ? Dim(3) : dice_.any(extents_);
      const int fill = dice_.below(3);
      arrays_.push_back(s_.scratch(fresh("t"), type, {extent}, fill));
    } else if (kind < 11) {
      Branch branch = s_.when(condition(1), [&] { block(depth - 1); });
      if (dice_.one_in(2)) std::move(branch).otherwise([&] { block(depth - 1); });
    } else if (kind < 13 && loops_ > 0) {
      const Expr test = condition(1);
      const int jump = dice_.below(8);
      s_.when(test, [&] {
        if (jump == 0) return s_.stop();
        jump < 4 ? s_.break_loop() : s_.continue_loop();
      });
    } else if (kind < 16 && depth > 0) {
      loop(depth);
    } else if (kind == 16 && depth > 0) {
      repeat(depth);
    } else if (kind == 17) {
      s_.require(value(i32, 0) != 77, "unlucky");
    } else {
      store();
    }
  }

  Script& s_;
  Dice& dice_;
  const std::vector<Tensor>& inputs_;
  std::vector<DType> types_;
  std::vector<Dim> extents_;
  std::vector<Array> arrays_;
  std::deque<Var> variables_;
  std::vector<Expr> snapshots_;
  std::vector<Counter> counters_;
  int loops_ = 0;
  int names_ = 0;
  int budget_ = 8;
};

// `loops` becomes the names that there are if the directive is accepted.
Schedule with_random_directive(const Schedule& schedule, std::vector<std::string>& loops, Dice& dice) {
  const size_t position = dice.below(loops.size());
  const std::string loop = loops[position];
  const std::string next = loops[(position + 1) % loops.size()];
  const int factor = dice.any({1, 2, 3, 4, 8, 16});
  const auto replace = [&](size_t count, const std::vector<std::string>& names) {
    const auto first = loops.begin() + static_cast<ptrdiff_t>(position);
    loops.insert(loops.erase(first, std::min(first + static_cast<ptrdiff_t>(count), loops.end())),
                 names.begin(), names.end());
  };
  switch (dice.below(10)) {
    case 0:
      replace(1, {loop + ".outer", loop + ".inner"});
      return schedule.split("s", loop, factor);
    case 1:
      replace(2, {loop + ".outer", next + ".outer", loop + ".inner", next + ".inner"});
      return schedule.tile("s", {loop, next}, {dice.any({2, 3}), factor});
    case 2:
      replace(2, {loop + next});
      return schedule.fuse("s", {loop, next}, loop + next);
    case 3:
      replace(2, {next, loop});
      return schedule.reorder("s", {next, loop});
    case 4:
      replace(1, {loop + ".outer", loop + ".inner"});
      return schedule.unroll("s", loop, 2);
    case 5:
      return dice.one_in(6) ? schedule.unroll("s", loop) : schedule.vectorize("s", loop);
    case 6:
    case 7:
      replace(1, {loop + ".outer", loop + ".inner"});
      return schedule.vectorize("s", loop, factor);
    default:
      return schedule.parallel("s", loop);
  }
}

}  // namespace

RandomScript random_script(unsigned seed) {
  Dice dice(seed);
  const Shape shape = {dice.any({1, 2, 5, 9}), dice.any({1, 3, 8, 13, 19, 41})};
  const std::vector<Dim> dims = dice.one_in(3) ? std::vector<Dim>{"rows", "columns"} : to_dims(shape);
  const std::vector types = {dice.any({i32, i32, f32, i64}),
                             dice.any({i8, i16, i32, u8, u16, u32, u64, f32, f64}), i32};
  const std::vector inputs = {input("a", types[0], dims), input("b", types[1], {dims[1]})};
  RandomScript result{
      Operator("random", inputs,
               script("s", [&](Script& s) { return ScriptWriter(s, dice, inputs, types).write(); })),
      {random_buffer({types[0], shape}, seed), random_buffer({types[1], {shape[1]}}, seed + 1)}};

  std::vector<std::string> loops;
  ir::visit(result.op.stages()[0]->body, [&](const Stmt& statement) {
    const auto* loop = statement.as<stmt::For>();
    if (loop != nullptr && loop->counter->name.starts_with("i")) loops.push_back(loop->counter->name);
  });
  for (int tries = 0; tries < 5 && result.schedule.directives().size() < 3; ++tries) {
    std::vector<std::string> renamed = loops;
    const Schedule longer = with_random_directive(result.schedule, renamed, dice);
    try {
      static_cast<void>(lower(result.op, longer));
      result.schedule = longer;
      loops = renamed;
    } catch (const Error&) {
      ++result.refused;
    }
  }
  return result;
}

}  // namespace weft::test
