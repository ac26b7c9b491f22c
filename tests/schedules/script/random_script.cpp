// Writes random scripts from a seed. Each random draw is a statement of its own, since
// compilers differ in the order of a call's arguments.

#include "schedules/script/random_script.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "support/checks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/script.h"
#include "weft/schedules/lower.h"

namespace weft::test {
namespace {

class ScriptWriter {
 public:
  ScriptWriter(Script& s, Dice& dice, const std::vector<Tensor>& inputs, std::vector<DType> types)
      : s_(s),
        dice_(dice),
        inputs_(inputs),
        types_(std::move(types)),
        extents_(inputs[0].shape()),
        is_regular_(dice.one_in(4)),
        keeps_order_(dice.one_in(5)) {}

  std::vector<Array> write() {
    arrays_ = {
        dice_.one_in(4) ? s_.output("y", inputs_[0]) : s_.output("y", types_[0], extents_, dice_.below(2)),
        s_.output("z", types_[1], {extents_[1]}, 1)};
    std::vector<Array> outputs = arrays_;
    if (dice_.one_in(3)) statement(0);
    do {
      loop(dice_.one_in(3) ? 3 : 2);
    } while (dice_.one_in(4));
    return outputs;
  }

 private:
  using Binary = Expr (*)(const Operand&, const Operand&);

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
    if (is_regular_ && !may_stray) return plain;
    switch (dice_.below(may_stray ? 8 : 24)) {
      case 0:
        return extent - 1 - plain;
      case 1:
        return clamp(plain + dice_.any({-2, -1, 1, 3}), 0, extent - 1);
      case 2:
        return is_regular_ ? plain : value(i32, 1) % extent;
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
      return dice_.one_in(4) && !is_regular_ ? guarded_read(array)
                                             : Expr(array(indices(array.shape(), false)));
    }
    const Tensor& tensor = dice_.any(inputs_);
    return tensor(indices(tensor.shape(), true));
  }

  Expr value(DType type, int depth) {
    if (depth == 0 || dice_.one_in(4)) return cast(type, leaf());
    if (dice_.one_in(8)) return cast(type, value(dice_.any(types_), depth - 1));
    if (dice_.one_in(16) && !is_float(type)) return reduction(type, depth - 1);
    const Expr a = value(type, depth - 1);
    const Expr b = value(type, depth - 1);
    if (a.as_integer() && b.as_integer()) return a;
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

  Expr reduction(DType type, int depth) {
    const int along = dice_.below(2);
    const Axis axis(fresh("i"), extents_[along]);
    counters_.push_back({axis, along});
    const Expr term = value(type, depth);
    counters_.pop_back();
    return dice_.one_in(2) ? sum(term, axis) : max_over(term, axis);
  }

  // Floats are added only where no schedule may regroup them, so that results stay exact.
  Expr accumulated(const Expr& so_far, const Expr& term) {
    if (is_float(term.dtype())) return keeps_order_ && loops_ > 0 ? so_far + term : max(so_far, abs(term));
    return dice_.any<Binary>({operator+, operator+, operator+, operator-, operator*, min,
                              max, operator&, operator|, operator^})(so_far, term);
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
      const Expr term = value(variable.dtype(), 1);
      variable = accumulated(variable, term);
      return;
    }
    const Array array = dice_.one_in(2) ? arrays_[0] : dice_.any(arrays_);
    const std::vector<Expr> at = indices(array.shape(), false);
    Expr stored = value(array.dtype(), 2);
    // So that what the variables hold shows in the outputs.
    if (!variables_.empty()) stored = stored + cast(array.dtype(), variables_.back());
    array(at) =
        dice_.one_in(2) ? accumulated(array(at), stored) : (is_float(array.dtype()) ? -stored : stored);
  }

  void loop(int depth) {
    const int axis =
        counters_.size() < 2 && !dice_.one_in(5) ? static_cast<int>(counters_.size()) : dice_.below(2);
    Expr begin = 0;
    Expr end = extents_[axis];
    int step = 1;
    switch (is_regular_ ? dice_.below(6) * 4 : dice_.below(12)) {
      case 0:
        begin = dice_.below(3);
        step = dice_.any({1, 1, 2, 3});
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
    for (const Expr& counter : keeps_order_ ? range.in_order() : range) {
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
      const std::vector<Dim> shape = dice_.one_in(4) ? std::vector{extent, extents_[1]} : std::vector{extent};
      arrays_.push_back(s_.scratch(fresh("t"), type, shape, fill));
    } else if (kind < 11) {
      Branch branch = s_.when(condition(1), [&] { block(depth - 1); });
      if (dice_.one_in(2)) std::move(branch).otherwise([&] { block(depth - 1); });
    } else if (kind < 13 && loops_ > 0 && !is_regular_) {
      const Expr test = condition(1);
      const int jump = dice_.below(8);
      s_.when(test, [&] {
        if (jump == 0) return s_.stop();
        jump < 4 ? s_.break_loop() : s_.continue_loop();
      });
    } else if (kind < 16 && depth > 0) {
      loop(depth);
    } else if (kind == 16 && depth > 0 && !is_regular_) {
      repeat(depth);
    } else if (kind == 17 && !is_regular_) {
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
  bool is_regular_;  // With no jumps, and no indices or bounds from data, so that it may be a compute.
  bool keeps_order_;
  std::vector<Array> arrays_;
  std::deque<Var> variables_;
  std::vector<Expr> snapshots_;
  std::vector<Counter> counters_;
  int loops_ = 0;
  int names_ = 0;
  int budget_ = 8;
};

Tensor elementwise(const std::string& name, const Tensor& source) {
  const Axis row("row", source.dim(0)), column("column", source.dim(1));
  return compute(name, {row, column}, abs(source(row, column) - cast(source.dtype(), column % 3)));
}

}  // namespace

RandomScript random_script(unsigned seed) {
  Dice dice(seed);
  const Shape shape = {dice.any({1, 2, 5, 9, 35}), dice.any({1, 3, 8, 13, 19, 41, 70})};
  const std::vector<Dim> dims = dice.one_in(3) ? std::vector<Dim>{"rows", "columns"} : to_dims(shape);
  const std::vector types = {dice.any({i32, i32, f32, i64}),
                             dice.any({i8, i16, i32, u8, u16, u32, u64, f32, f64}), i32};
  const std::vector inputs = {input("a", types[0], dims), input("b", types[1], {dims[1]})};
  std::vector<Tensor> operands = inputs;
  if (dice.one_in(4)) operands.push_back(elementwise("before", inputs[0]));
  std::vector<Tensor> outputs =
      script("s", [&](Script& s) { return ScriptWriter(s, dice, operands, types).write(); });
  if (dice.one_in(4)) outputs[0] = elementwise("after", outputs[0]);
  RandomScript result{
      Operator("random", inputs, outputs),
      {random_buffer({types[0], shape}, seed), random_buffer({types[1], {shape[1]}}, seed + 1)}};
  if (dice.one_in(3)) result.op = result.op.with_constant_inputs({"a", "b"});
  const Operator updating = result.op.with_updates({{outputs[0].name(), "a"}});
  if (dice.one_in(3) && refusal([&] { return lower(updating, {}); }) == "(not refused)") result.op = updating;
  add_random_directives(result, dice);
  return result;
}

}  // namespace weft::test
