// Grows an operator one stage at a time, within a budget of work that the interpreter gets through quickly.

#include "random_operator.h"

#include <algorithm>
#include <array>

#include "support/checks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/ir.h"

namespace weft::test {
namespace {

using Indices = std::vector<Expr>;

class Grower {
 public:
  explicit Grower(std::mt19937& random) : random_(random), type_(any({f32, f32, f32, i32, i32, f64, i16})) {}

  Sample grow() {
    budget_ = any({2000, 20000, 20000, 150000});
    std::vector<Dim> shape;
    for (int rank = any({1, 2, 2, 2, 3, 3, 4}); rank > 0; --rank) {
      const int extent = new_extent(count(shape) * 8);
      shape.push_back(one_in(8) ? named(extent) : Dim(extent));
    }
    Tensor x = new_input(type_ == i32 && one_in(2) ? u8 : type_, shape);
    for (int stages = any({1, 1, 2, 2, 3, 4}); stages > 0; --stages) {
      x = (this->*any({&Grower::contraction, &Grower::contraction, &Grower::contraction, &Grower::stencil,
                       &Grower::normalized, &Grower::gather, &Grower::map, &Grower::map, &Grower::ragged,
                       &Grower::nearest}))(x);
      if (stages == 1 || one_in(6)) outputs_.push_back(x);
      if (x.rank() == 0 && stages > 1) x = compute(fresh("t"), new_axis(5), x() + 1);
    }
    return {Operator("random", inputs_, outputs_).with_constant_inputs(constants_), data_};
  }

 private:
  /// An index that may lie outside its axis, and the test for that where the outside counts as zero.
  struct Read {
    Indices indices;
    Expr is_inside;
  };

  template <class T>
  T any(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  bool one_in(unsigned count) { return random_() % count == 0; }
  std::string fresh(const std::string& prefix) { return prefix + std::to_string(names_++); }
  Axis new_axis(const Dim& extent) { return {fresh("i"), extent}; }
  template <class T>
  std::vector<T> sometimes_shuffled(std::vector<T> items) {
    if (one_in(2)) std::ranges::shuffle(items, random_);
    return items;
  }

  Dim named(int extent) {
    const Dim size(fresh("n"));
    sizes_[size] = extent;
    return size;
  }
  [[nodiscard]] int64_t value(const Dim& extent) const {
    return evaluate(ir::substitute(extent, sizes_))->integer;
  }
  [[nodiscard]] int64_t count(const std::vector<Dim>& shape) const {
    int64_t all = 1;
    for (const Dim& extent : shape) all *= value(extent);
    return all;
  }
  static std::vector<Dim> shape_of(const std::vector<Axis>& axes) {
    std::vector<Dim> shape;
    for (const Axis& axis : axes) shape.push_back(axis.extent());
    return shape;
  }
  // One that keeps `work` times it within the budget.
  int new_extent(int64_t work) {
    const int wanted = any({1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 31, 32, 48, 50, 64, 67, 96, 130, 256, 515});
    return static_cast<int>(std::clamp<int64_t>(budget_ / work, 1, wanted));
  }
  std::vector<Axis> axes_like(const Tensor& x) {
    std::vector<Axis> axes;
    for (const Dim& extent : x.shape()) axes.push_back(new_axis(extent));
    return axes;
  }

  Tensor new_input(DType type, const std::vector<Dim>& shape) {
    TensorType bound{type};
    for (const Dim& extent : shape) bound.shape.push_back(value(extent));
    const Buffer data = data_.emplace_back(random_buffer(bound, random_()));
    visit_dtype(type, [&]<class T>(T) {
      if constexpr (std::is_floating_point_v<T>) {
        for (T& each : data.values<T>()) each = 1 + each / 2;
      }
    });
    inputs_.push_back(input(fresh("x"), type, shape));
    if (inputs_.size() > 1 && one_in(2)) constants_.push_back(inputs_.back().name());
    return inputs_.back();
  }
  Expr side(DType type, const std::vector<Axis>& axes) { return new_input(type, shape_of(axes))(axes); }
  std::vector<Axis> some_of(std::vector<Axis> axes) {
    std::erase_if(axes, [&](const Axis&) { return one_in(2); });
    return axes;
  }

  static void require(Read& read, const Expr& test) {
    read.is_inside = read.is_inside.defined() ? read.is_inside && test : test;
  }
  static void add_index(Read& read, const Expr& index, const Dim& extent, int edge) {
    if (edge == 0) require(read, index >= 0 && index < extent);
    read.indices.push_back(
        std::array{index, clamp(index, 0, extent - 1), min(abs(index), extent - 1), index % extent}[edge]);
  }
  static Expr or_zero(const Read& read, const Expr& term) {
    return read.is_inside.defined() ? select(read.is_inside, term, 0) : term;
  }
  [[nodiscard]] Expr at(const Tensor& x, const Indices& indices) const { return cast(type_, x(indices)); }
  // Keeps floats in a range in which an error shows.
  Expr bent(const Expr& x) {
    if (!is_float(type_)) return any<Expr>({x, x + 3, max(x, 0), x / 3});
    return any<Expr>({x, x * 0.25, sqrt(x), log1p(x), exp(1 / (x + 1))});
  }

  // Turns one axis of `x` into a result's axis and a window, with any stride, dilation and direction.
  void add_window(Read& read, const Dim& extent, std::vector<Axis>& results, std::vector<Axis>& steps) {
    const int size = any({1, 2, 3, 3, 4, 5, 9}), stride = any({1, 1, 1, 2, 3}), dilation = any({1, 1, 2});
    const int reach = (size - 1) * dilation;
    const Axis step = steps.emplace_back(new_axis(size));
    if (one_in(4)) {
      const int spread = one_in(3) ? any({4, 5, 8}) : stride;
      const Expr place = results.emplace_back(new_axis(extent * spread)) + reach / 2 - step * dilation;
      require(read, place % spread == 0 && place >= 0 && place < extent * spread);
      read.indices.push_back(place / spread);
    } else if (extent.as_integer() > reach && one_in(2)) {
      read.indices.push_back(results.emplace_back(new_axis((extent - reach - 1) / stride + 1)) * stride +
                             step * dilation);
    } else {
      const Axis own = results.emplace_back(new_axis((extent + stride - 1) / stride));
      add_index(read, own * stride + step * dilation - reach / 2, extent, any({0, 0, 0, 1, 2, 3}));
    }
  }

  // Four-bit codes, with a scale for each few.
  Expr decoded(const std::vector<Axis>& axes) {
    const auto every = [&](DType type, int period) {
      std::vector<Dim> shape = shape_of(axes);
      Indices indices(axes.begin(), axes.end());
      shape.back() = (shape.back() + period - 1) / period;
      indices.back() = indices.back() / period;
      return new_input(type, shape)(indices);
    };
    const Expr pair = every(u8, 2);
    const Expr code = one_in(2) ? select(axes.back() % 2 == 0, pair & 15, pair >> 4)
                                : (pair >> cast(u8, axes.back() % 2 * 4)) & 15;
    return cast(type_, code) * every(type_, any({4, 8, 32}));
  }

  Tensor contraction(const Tensor& x) {
    std::vector<Axis> results, steps, shared;
    Read read;
    for (const Dim& extent : x.shape()) {
      const int role = any({0, 0, 0, 1, 2, 2, 2, 3, 3});
      const bool has_room = count(x.shape()) * count(shape_of(steps)) < budget_ / 4;
      if (role == 3 && has_room) {
        add_window(read, extent, results, steps);
        continue;
      }
      read.indices.push_back((role == 2 ? steps : results).emplace_back(new_axis(extent)));
      if (role == 1) shared.push_back(results.back());
    }
    const auto work = [&] { return count(shape_of(results)) * count(shape_of(steps)); };
    if (steps.empty()) steps.push_back(new_axis(std::min(new_extent(work()), 3)));
    for (int more = any({0, 1, 1, 1, 2}); more > 0 && results.size() < 4; --more)
      shared.push_back(results.emplace_back(new_axis(new_extent(work()))));
    shared.insert(shared.end(), steps.begin(), steps.end());
    shared = sometimes_shuffled(shared);

    const bool guards_term = one_in(2);
    const Expr a = guards_term ? at(x, read.indices) : or_zero(read, at(x, read.indices));
    const Expr b =
        one_in(6) ? decoded(shared) : cast(type_, side(x.dtype() == u8 ? any({i8, u8}) : type_, shared));
    Expr term =
        one_in(3) ? any<Expr>({a + b, max(a, b), bent(a) * b, a * bent(b), (a + b) * (a + b)}) : a * b;
    if (guards_term) term = or_zero(read, term);
    steps = sometimes_shuffled(steps);
    results = sometimes_shuffled(results);
    const auto reduced = [&](const Expr& each) {
      return compute(fresh("t"), results,
                     one_in(5) ? any({max_over(each, steps), min_over(each, steps)}) : sum(each, steps));
    };
    if (!one_in(5)) return reduced(term);
    const Expr first = reduced(term)(results),
               sibling = reduced(one_in(2) ? term * b : or_zero(read, a))(results);
    return compute(fresh("t"), results, bent(first) + sibling);
  }

  // A short reduction that feeds a long one.
  Tensor nearest(const Tensor& x) {
    std::vector<Axis> axes = axes_like(x);
    const Axis few = new_axis(any({1, 2, 3, 4}));
    const Expr gap = at(x, {axes.begin(), axes.end()}) + side(type_, {axes.back(), few});
    const Tensor squares = compute(fresh("t"), axes, one_in(4) ? max_over(gap, few) : sum(gap * gap, few));
    const Expr each = squares(axes);
    const Axis last = axes.back();
    axes.pop_back();
    return compute(fresh("t"), axes, one_in(2) ? min_over(each, last) : sum(bent(each), last));
  }

  Tensor stencil(const Tensor& x) {
    const std::vector<Axis> axes = axes_like(x);
    const int edge = any({0, 1, 1, 2, 3});
    const size_t along = random_() % axes.size(), also = random_() % axes.size();
    Expr total = constant(type_, 1);
    for (int taps = any({2, 3, 5}); taps > 0; --taps) {
      Read read;
      for (size_t i = 0; i < axes.size(); ++i) {
        if (i != along && i != also)
          read.indices.push_back(axes[i]);
        else
          add_index(read, axes[i] + any({-2, -1, 0, 1, 2}), x.dim(i), edge);
      }
      total = total + or_zero(read, at(x, read.indices)) * taps;
    }
    return compute(fresh("t"), axes, total);
  }

  Tensor normalized(const Tensor& x) {
    const std::vector<Axis> axes = axes_like(x);
    std::vector<Axis> kept, reduced;
    const size_t surely = one_in(2) ? axes.size() - 1 : random_() % axes.size();
    for (size_t i = 0; i < axes.size(); ++i) (i == surely || one_in(4) ? reduced : kept).push_back(axes[i]);
    const Expr each = at(x, {axes.begin(), axes.end()});
    // Only on an input is the best one the same however floats are rounded.
    if ((x == inputs_[0] || !is_float(type_)) && reduced.size() == 1 && one_in(3))
      outputs_.push_back(compute_tuple({fresh("t"), fresh("t")}, kept, argmax(each, reduced[0]))[1]);
    const Tensor peak = compute(fresh("t"), kept, max_over(each, reduced));
    const Tensor shares = compute(fresh("t"), axes, bent(each / (peak(kept) + 1)));
    const Tensor total = compute(fresh("t"), kept, sum(shares(axes), reduced));
    return one_in(4) ? total : compute(fresh("t"), axes, shares(axes) * bent(total(kept)));
  }

  Tensor gather(const Tensor& x) {
    std::vector<Axis> axes = axes_like(x);
    const size_t along = random_() % axes.size();
    axes[along] = new_axis(new_extent(count(x.shape())));
    std::vector<Axis> moving = some_of(axes);
    if (moving.empty()) moving = {axes[along]};
    Indices here(axes.begin(), axes.end()), next = here;
    here[along] = clamp(side(i32, moving) / 4 + axes[along], 0, x.dim(along) - 1);
    next[along] = (here[along] + 1) % x.dim(along);
    return compute(fresh("t"), axes, at(x, here) * bent(side(type_, moving)) + at(x, next));
  }

  Tensor map(const Tensor& x) {
    std::vector<Axis> axes = axes_like(x);
    Indices indices(axes.begin(), axes.end());
    const size_t along = random_() % axes.size();
    const int factor = any({2, 3, 4});
    if (const int change = any({0, 0, 0, 1, 2, 3}); change == 1 && count(x.shape()) < budget_ / 8) {
      indices[along] = (axes[along] = new_axis(x.dim(along) * factor)) / factor;
    } else if (change == 2) {
      indices[along] = (axes[along] = new_axis((x.dim(along) + factor - 1) / factor)) * factor;
    } else if (change == 3) {
      indices[along] = x.dim(along) - 1 - axes[along];
    }
    Expr result = bent(at(x, indices) + side(type_, some_of(axes)));
    if (one_in(3)) result = select(axes.back() <= axes[along] + any({0, 2}), result, 0);
    return compute(fresh("t"), one_in(2) ? axes : sometimes_shuffled(axes), result);
  }

  // A sum whose length is an axis, or comes from data.
  Tensor ragged(const Tensor& x) {
    std::vector<Axis> axes = axes_like(x);
    const size_t along = random_() % axes.size();
    if (count(x.shape()) * value(x.dim(along)) > budget_) axes[along] = new_axis(min(x.dim(along), 3));
    const Axis step(fresh("i"), one_in(2) ? axes[along] + 1 : min(side(i32, some_of(axes)), x.dim(along)));
    Indices indices(axes.begin(), axes.end());
    indices[along] = step;
    return compute(fresh("t"), axes, sum(at(x, indices) * side(type_, some_of(axes)), step));
  }

  std::mt19937& random_;
  DType type_;
  int64_t budget_ = 0;
  int names_ = 0;
  ir::Substitution sizes_;
  std::vector<Tensor> inputs_, outputs_;
  std::vector<Buffer> data_;
  std::vector<std::string> constants_;
};

}  // namespace

Sample random_operator(std::mt19937& random) { return Grower(random).grow(); }

}  // namespace weft::test
