#include "weft/operators/pooling.h"

#include "defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// The loops of a pooling, and the element that each step reads.
struct Sweep {
  explicit Sweep(const Pool& pool) : x(declare("x", pool.image)), first(pool.layout == Layout::nchw ? 2 : 1) {
    if (pool.window.empty() || x.rank() != pool.window.size() + 2) {
      fail("a window with {} axes cannot pool {}", pool.window.size(), to_string(pool.image));
    }
    std::vector<Dim> shape = x.shape();
    for (size_t i = 0; i < pool.window.size(); ++i) {
      extents.push_back(SymbolicType(f32, {shape[first + i]}).fixed().shape[0]);
      shape[first + i] = pool.window[i].places(extents[i], pool.round_up);
      taps.emplace_back(fmt::format("r{}", i), pool.window[i].size);
    }
    axes = axes_for(shape);
    at = indices_of(axes);
    for (size_t i = 0; i < pool.window.size(); ++i) {
      const Slide& slide = pool.window[i];
      Expr& index = at[first + i];
      index = index * slide.stride + taps[i] * slide.dilation - slide.pad_before;
      if (slide.pad_before > 0) inside = inside && index >= 0;
      if (slide.pad_after > 0 || pool.round_up) inside = inside && index < extents[i];
    }
  }

  Tensor x;
  size_t first;  // The first spatial axis.
  Shape extents;
  Axes axes, taps;
  Indices at;
  Expr inside = true;
};

Attributes attributes_of(const Pool& pool) {
  const auto each = [&](int64_t Slide::* member) {
    std::vector<int64_t> values;
    values.reserve(pool.window.size());
    for (const Slide& slide : pool.window) values.push_back(slide.*member);
    return values;
  };
  return {{"kernel", each(&Slide::size)},          {"strides", each(&Slide::stride)},
          {"dilations", each(&Slide::dilation)},   {"pads_before", each(&Slide::pad_before)},
          {"pads_after", each(&Slide::pad_after)}, {"layout", pool.layout == Layout::nchw ? "nchw" : "nhwc"},
          {"round_up", int64_t{pool.round_up}}};
}

// How many taps of the window at `place` fall in [low, high).
Expr taps_within(const Slide& slide, const Expr& place, int64_t low, int64_t high) {
  const Expr start = place * slide.stride - slide.pad_before;
  return min(ceil_div(high - start, slide.dilation), slide.size) -
         max(ceil_div(low - start, slide.dilation), 0);
}

}  // namespace

Operator max_pool(const Pool& pool) {
  const Sweep sweep(pool);
  // The nearest element to a tap in the padding is in the same window, so reading it again needs no branch.
  bool clamps = true;
  Indices nearest = sweep.at;
  for (size_t i = 0; i < pool.window.size(); ++i) {
    const Slide& slide = pool.window[i];
    clamps = clamps && slide.dilation == 1 && slide.pad_before < slide.size && slide.pad_after < slide.size;
    nearest[sweep.first + i] = clamp(nearest[sweep.first + i], 0, sweep.extents[i] - 1);
  }
  const Expr value =
      clamps ? sweep.x(nearest) : select(sweep.inside, sweep.x(sweep.at), lowest(sweep.x.dtype()));
  return define("max_pool", sweep.x, compute("y", sweep.axes, max_over(value, sweep.taps)),
                attributes_of(pool));
}

Operator max_pool_positions(const Pool& pool, bool column_major) {
  const Sweep sweep(pool);
  const size_t rank = sweep.x.rank();
  const size_t channel = pool.layout == Layout::nchw ? 1 : rank - 1;
  Expr position = sweep.at[0] * sweep.x.dim(channel) + sweep.at[channel];
  for (size_t k = 0; k < pool.window.size(); ++k) {
    const size_t i = column_major ? pool.window.size() - 1 - k : k;
    position = position * sweep.extents[i] + sweep.at[sweep.first + i];
  }
  const Expr none = lowest(sweep.x.dtype());
  const Reducer first_greatest(
      "first_greatest", {none, constant(i64, -1)}, [](const auto& best, const auto& next) {
        const Expr wins = next[1] >= 0 && (best[1] < 0 || next[0] > best[0]);
        return Reducer::Tuple{select(wins, next[0], best[0]), select(wins, next[1], best[1])};
      });
  const Reduction search = first_greatest(
      {select(sweep.inside, sweep.x(sweep.at), none), select(sweep.inside, cast(i64, position), -1)},
      sweep.taps);
  return define("max_pool_positions", sweep.x, compute({"greatest", "y"}, sweep.axes, search)[1],
                attributes_of(pool).with("column_major", int64_t{column_major}));
}

Operator sum_pool(const Pool& pool) {
  const Sweep sweep(pool);
  const Tensor y = compute("y", sweep.axes, sum(select(sweep.inside, sweep.x(sweep.at), 0), sweep.taps));
  return define("sum_pool", sweep.x, y, attributes_of(pool));
}

Operator average_pool(const Pool& pool, bool count_padding) {
  require_float("average_pool", pool.image);
  const Sweep sweep(pool);
  const Tensor total =
      compute("total", sweep.axes, sum(select(sweep.inside, sweep.x(sweep.at), 0), sweep.taps));
  Expr count = Dim(1);
  for (size_t i = 0; i < pool.window.size(); ++i) {
    const Slide& slide = pool.window[i];
    count = count * taps_within(slide, sweep.axes[sweep.first + i], count_padding ? -slide.pad_before : 0,
                                sweep.extents[i] + (count_padding ? slide.pad_after : 0));
  }
  const Tensor y = compute("y", sweep.axes, total(sweep.axes) / cast(sweep.x.dtype(), count));
  return define("average_pool", sweep.x, y,
                attributes_of(pool).with("count_padding", int64_t{count_padding}));
}

}  // namespace weft::ops
