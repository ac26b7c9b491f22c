// Defines the poolings as reductions over the taps of a sliding window.

#include "weft/operators/pooling.h"

#include "weft/dsl/facts.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/authoring/sliding.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// The loops of a pooling, and the element that each step reads.
struct Sweep {
  explicit Sweep(const Pool& pool)
      : x(declare("x", pool.image)),
        first(pool.layout == Layout::nchw ? 2 : 1),
        slides(slides_of(pool.window, pool.kernel)) {
    if (slides.empty() || x.rank() != slides.size() + 2) {
      fail("a window with {} axes cannot pool {}", slides.size(), to_string(pool.image));
    }
    std::vector<Dim> shape = x.shape();
    for (size_t i = 0; i < slides.size(); ++i) {
      extents.push_back(shape[first + i]);
      shape[first + i] = slides[i].places(extents[i], pool.round_up);
      taps.emplace_back(fmt::format("r{}", i), slides[i].size);
    }
    axes = axes_for(shape);
    at = indices_of(axes);
    for (size_t i = 0; i < slides.size(); ++i) {
      const Slide& slide = slides[i];
      Expr& index = at[first + i];
      index = index * slide.stride + taps[i] * slide.dilation - slide.pad_before;
      if (slide.pad_before > 0) inside = inside && index >= 0;
      if (slide.pad_after > 0 || pool.round_up) inside = inside && index < extents[i];
    }
  }

  Tensor x;
  size_t first;  // The first spatial axis.
  Slides slides;
  std::vector<Dim> extents;
  Axes axes, taps;
  Indices at;
  Expr inside = true;
};

Attributes attributes_of(const Pool& pool) {
  return ops::attributes_of(pool.window, pool.kernel.size())
      .with("kernel", pool.kernel)
      .with("layout", layout_name(pool.layout))
      .with("round_up", int64_t{pool.round_up});
}

// How many taps of the window at `place` fall in [low, high).
Expr taps_within(const Slide& slide, const Expr& place, int64_t low, const Expr& high) {
  const bool is_open = !Facts().simplify(high).as_integer();
  const Expr start = place * slide.stride - slide.pad_before;
  const Expr taps =
      min(ceil_div(high - start, slide.dilation), slide.size) - max(ceil_div(low - start, slide.dilation), 0);
  // With an open extent, a product of these cannot be proven to fit, though it is at most the window.
  return is_open ? cast(i32, taps) : taps;
}

}  // namespace

Pool Pool::of(const Operator& op) {
  const Attributes& given = op.attributes();
  if (!given.has("kernel")) fail("operator '{}' is not a pooling", op.name());
  const Tensor& x = op.inputs()[0];
  return {{x.dtype(), x.shape()},
          given.integers("kernel"),
          window_from(given),
          layout_from(given, "layout"),
          given.integer("round_up", 0) != 0};
}

Operator max_pool(const Pool& pool) {
  const Sweep sweep(pool);
  // The nearest element to a tap in the padding is in the same window, so reading it again needs no branch.
  bool clamps = true;
  Indices nearest = sweep.at;
  for (size_t i = 0; i < sweep.slides.size(); ++i) {
    const Slide& slide = sweep.slides[i];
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
  for (size_t k = 0; k < sweep.slides.size(); ++k) {
    const size_t i = column_major ? sweep.slides.size() - 1 - k : k;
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
  for (size_t i = 0; i < sweep.slides.size(); ++i) {
    const Slide& slide = sweep.slides[i];
    count = count * taps_within(slide, sweep.axes[sweep.first + i], count_padding ? -slide.pad_before : 0,
                                sweep.extents[i] + (count_padding ? slide.pad_after : 0));
  }
  const Tensor y = compute("y", sweep.axes, total(sweep.axes) / cast(sweep.x.dtype(), count));
  return define("average_pool", sweep.x, y,
                attributes_of(pool).with("count_padding", int64_t{count_padding}));
}

}  // namespace weft::ops
