// Converts convolutions and pooling.

#include <algorithm>
#include <cmath>

#include "converters/converters.h"
#include "weft/dsl/facts.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/conv.h"
#include "weft/operators/conv_nd.h"
#include "weft/operators/gather.h"
#include "weft/operators/movement.h"
#include "weft/operators/pooling.h"
#include "weft/operators/scatter.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

enum class AutoPad : uint8_t { as_given, valid, same_upper, same_lower };

AutoPad auto_pad(Call c) {
  if (c.attributes().text("auto_pad", "").empty()) return AutoPad::as_given;
  return static_cast<AutoPad>(
      c.attributes().choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

bool keeps_size(Call c) { return auto_pad(c) == AutoPad::same_upper || auto_pad(c) == AutoPad::same_lower; }

std::vector<int64_t> list(Call c, const char* name, size_t count, int64_t if_absent) {
  std::vector<int64_t> values = c.attributes().integers(name);
  if (values.empty()) values.resize(count, if_absent);
  if (values.size() != count) fail("'{}' needs {} numbers, but has {}", name, count, values.size());
  for (const int64_t value : values) {
    if (value < 0 || value > max_elements) fail("'{}' cannot hold {}", name, value);
  }
  return values;
}

std::vector<Dim> spatial_extents(const Value& x) {
  if (x.rank() < 3) fail("it needs a batch, channels and a spatial axis, unlike {}", type_text(x));
  const std::vector<Dim> shape = x.type().shape;
  return {shape.begin() + 2, shape.end()};
}

Shape kernel_of(const Value& w) { return SymbolicType(f32, spatial_extents(w)).fixed().shape; }

ops::Slides fitting_window(Call c, const Shape& sizes) {
  if (sizes.size() != spatial_extents(c.input(0)).size())
    fail("a kernel of {} does not fit {}", to_string(sizes), type_text(c.input(0)));
  return written_window(c, sizes);
}

void share_padding(ops::Slide& slide, int64_t total, bool more_after) {
  const int64_t half = total >> 1;
  slide.pad_before = more_after ? half : total - half;
  slide.pad_after = total - slide.pad_before;
}

// Whether the pads that keep the size depend on an extent that is not constant.
bool has_varying_pads(Call c, const ops::Slide& slide, const Dim& extent) {
  return keeps_size(c) && !extent.as_integer() && slide.stride > 1 && slide.span() > 1;
}

// With `pads_apart`, pads that vary are left to `with_varying_pads`.
ops::Slides window(Call c, const Shape& sizes, bool pads_apart = false) {
  ops::Slides slides = fitting_window(c, sizes);
  for (size_t i = 0; i < slides.size(); ++i) {
    ops::Slide& slide = slides[i];
    const Dim size = spatial_extents(c.input(0))[i];
    if (has_varying_pads(c, slide, size) && pads_apart) continue;
    if (keeps_size(c)) {
      const int64_t extent =
          has_varying_pads(c, slide, size) ? constant_extent(size) : size.as_integer().value_or(1);
      const int64_t reach = (extent - 1) / slide.stride * slide.stride + slide.span();
      share_padding(slide, std::max<int64_t>(reach - extent, 0), auto_pad(c) == AutoPad::same_upper);
    }
    if (!size.as_integer()) {
      c.require(slide.fits(size, flag(c, "ceil_mode") && auto_pad(c) == AutoPad::as_given),
                fmt::format("its window does not fit axis {} of {}", i + 2, type_text(c.input(0))));
    }
  }
  return slides;
}

Value with_varying_pads(Call c, const ops::Slides& slides, const Expr& border) {
  const Value& x = c.input(0);
  std::vector<Expr> before(x.rank(), Dim(0));
  std::vector<Expr> after = before;
  bool varies = false;
  for (size_t i = 0; i < slides.size(); ++i) {
    const Dim extent = spatial_extents(x)[i];
    if (!has_varying_pads(c, slides[i], extent)) continue;
    varies = true;
    const Expr total = (extent - 1) / slides[i].stride * slides[i].stride + slides[i].span() - extent;
    before[i + 2] = Facts().simplify(max(auto_pad(c) == AutoPad::same_upper ? total : total + 1, 0) / 2);
    after[i + 2] = Facts().simplify(total - before[i + 2]);
  }
  if (!varies) return x;
  return c.apply(ops::pad_by(x.type(), before, after), {x, number(x.dtype(), cast(f64, border)->real)});
}

Value with_bias(Call c, const Value& y) {
  return c.has_input(2) ? map(c, "add", {y, along_axis(c.input(2), 1, y.rank(), c.name())}) : y;
}

Value conv2d(Call c, const Value& x, const Value& w, const ops::Slide& down, const ops::Slide& across,
             int64_t groups) {
  const ops::Window window = ops::window_of({down, across});
  return c.apply(ops::conv2d({x.type(), w.type().fixed().shape, window, groups}), {x, w});
}

// The weights say how many channels an image must have. The run checks that, if only it can.
Value with_channels(Call c, const Value& x, const Dim& in_a_group, int64_t groups) {
  std::vector<Dim> shape = x.extents();
  if (shape[1].as_integer() || groups < 1 || groups > max_elements) return x;
  const int64_t channels = constant_extent(in_a_group) * groups;
  c.require(shape[1] == Dim(channels),
            fmt::format("its weights are for {} channels, but its input has another count", channels));
  shape[1] = Dim(channels);
  return reshape(c, x, shape);
}

Values conv(Call c) {
  const Value& w = c.input(1);
  const ops::Slides slides = window(c, kernel_of(w), true);
  const int64_t groups = c.attributes().integer("group", 1);
  const Value x = with_channels(c, with_varying_pads(c, slides, 0), w.extents()[1], groups);
  if (slides.size() == 2) return with_bias(c, conv2d(c, x, w, slides[0], slides[1], groups));
  if (slides.size() == 1) {
    return squeeze(
        c, with_bias(c, conv2d(c, unsqueeze(c, x, {2}), unsqueeze(c, w, {2}), {}, slides[0], groups)), {2});
  }
  return with_bias(
      c, c.apply(ops::conv_nd({x.type(), w.type().fixed().shape, ops::window_of(slides), groups}), {x, w}));
}

/// The phases of a stride that have the same number of taps: those from `first`, `count` in all.
struct Phases {
  int64_t first, count, taps;
};

// Where the stride does not divide the window, the first phases have one tap more. Filling the others up with
// zeros would turn an infinity in the image into NaNs.
std::vector<Phases> phases_of(const ops::Slide& slide) {
  const int64_t longer = slide.size % slide.stride;
  const int64_t taps = slide.size / slide.stride;
  if (longer == 0) return {{0, slide.stride, taps}};
  return {{0, longer, taps + 1}, {longer, slide.stride - longer, taps}};
}

// The taps of `w` along `axis` for each of these phases, flipped, as two axes.
Value taps_by_phase(Call c, const Value& w, int64_t axis, const Phases& phases, int64_t stride) {
  std::vector<int32_t> positions;
  for (int64_t phase = phases.first; phase < phases.first + phases.count; ++phase) {
    for (int64_t tap = phases.taps; tap-- > 0;)
      positions.push_back(static_cast<int32_t>(tap * stride + phase));
  }
  const Value table = Value::constant(Buffer::of({phases.count, phases.taps}, positions));
  return c.apply(ops::gather(w.type(), table.type(), axis), {w, table});
}

// One conv2d computes these phases as channels. Gives (batch, row, row phase, column, column phase, channel).
Value convolve_phases(Call c, const Value& x, const Value& weights, const ops::Slide& down,
                      const Phases& rows, const ops::Slide& across, const Phases& columns) {
  const std::vector<Dim> image = x.type().shape;
  const int64_t outputs = weights.bound().shape[1];
  const int64_t extra_rows = (down.size - 1) / down.stride;
  const int64_t extra_columns = (across.size - 1) / across.stride;
  const Dim height = image[2] + extra_rows;
  const Dim width = image[3] + extra_columns;
  if (rows.taps == 0 || columns.taps == 0) {
    return broadcast(c, number(x.dtype(), 0), {image[0], height, rows.count, width, columns.count, outputs});
  }
  Value w = taps_by_phase(c, taps_by_phase(c, weights, 3, columns, across.stride), 2, rows, down.stride);
  w = reshape(c, transpose(c, w, {2, 4, 1, 0, 3, 5}),
              {rows.count * columns.count * outputs, weights.bound().shape[0], rows.taps, columns.taps});
  const Value y = conv2d(c, x, w, {rows.taps, 1, 1, rows.taps - 1, extra_rows},
                         {columns.taps, 1, 1, columns.taps - 1, extra_columns}, 1);
  return transpose(c, reshape(c, y, {image[0], rows.count, columns.count, outputs, height, width}),
                   {0, 4, 1, 5, 2, 3});
}

// Each phase of the stride is an ordinary convolution, and the results are interleaved. That skips the zeros
// between the pixels, and has a recipe.
Value conv_transpose_by_phases(Call c, const Value& x, const Value& w, const ops::Slide& down,
                               const ops::Slide& across, const std::vector<Dim>& wanted) {
  const auto joined = [&](const std::vector<Value>& parts, int64_t axis) {
    return parts.size() == 1 ? parts[0] : concat(c, parts, axis);
  };
  std::vector<Value> by_rows;
  for (const Phases& rows : phases_of(down)) {
    std::vector<Value> by_columns;
    for (const Phases& columns : phases_of(across))
      by_columns.push_back(convolve_phases(c, x, w, down, rows, across, columns));
    by_rows.push_back(joined(by_columns, 4));
  }
  const Value all = joined(by_rows, 2);
  const Dim height = all.extents()[1] * down.stride;
  const Dim width = all.extents()[3] * across.stride;
  const Value y = transpose(c, reshape(c, all, {wanted[0], height, width, wanted[1]}), {0, 3, 1, 2});
  const Shape before = {0, 0, -down.pad_before, -across.pad_before};
  const Shape after = {0, 0, Facts().simplify(wanted[2] + down.pad_before - height).as_integer().value(),
                       Facts().simplify(wanted[3] + across.pad_before - width).as_integer().value()};
  return c.apply(ops::pad(y.type(), before, after), {y, number(y.dtype(), 0)});
}

Values conv_transpose(Call c) {
  const Value& w = c.input(1);
  ops::Slides slides = fitting_window(c, kernel_of(w));
  const Value x = with_channels(c, c.input(0), w.extents()[0], 1);
  const std::vector<int64_t> extra = list(c, "output_padding", slides.size(), 0);
  for (size_t i = 0; i < slides.size(); ++i) {
    if (c.attributes().has("output_shape") || keeps_size(c)) {
      // The pads that keep the size are the same for any extent.
      const Dim size = spatial_extents(x)[i];
      const int64_t extent =
          c.attributes().has("output_shape") ? constant_extent(size) : size.as_integer().value_or(1);
      const int64_t full = (extent - 1) * slides[i].stride + slides[i].span() + extra[i];
      // Some exporters list the batch and the channels too.
      const size_t skipped = c.attributes().integers("output_shape").size() == x.rank() ? 2 : 0;
      const int64_t wanted = c.attributes().has("output_shape")
                                 ? list(c, "output_shape", slides.size() + skipped, 0)[skipped + i]
                                 : extent * slides[i].stride;
      share_padding(slides[i], std::max<int64_t>(full - wanted, 0), auto_pad(c) == AutoPad::same_upper);
      slides[i].pad_after -= std::max<int64_t>(wanted - full, 0);
    }
    slides[i].pad_after -= extra[i];
  }
  const ops::ConvNd conv = {x.type(), w.type().fixed().shape, ops::window_of(slides),
                            c.attributes().integer("group", 1)};
  const Value y = c.apply(ops::conv_transpose(conv), {x, w});
  // The phases pad the image with zeros, which an infinite weight would turn into NaN.
  const std::optional<Magnitudes> weights = magnitudes_of(w);
  const bool by_phases = slides.size() <= 2 && conv.groups == 1 && slides[0].dilation == 1 &&
                         slides.back().dilation == 1 && !(weights && std::isinf(weights->greatest));
  if (!by_phases) return with_bias(c, y);
  if (slides.size() == 2)
    return with_bias(c, conv_transpose_by_phases(c, x, w, slides[0], slides[1], y.extents()));
  const auto as_image = [&](const Value& line) { return unsqueeze(c, line, {2}); };
  return squeeze(c,
                 with_bias(c, conv_transpose_by_phases(c, as_image(x), as_image(w), {}, slides[0],
                                                       as_image(y).extents())),
                 {2});
}

ops::Pool pool(Call c, bool pads_apart = false) {
  const bool round_up = flag(c, "ceil_mode") && auto_pad(c) == AutoPad::as_given;
  const Shape kernel = list(c, "kernel_shape", spatial_extents(c.input(0)).size(), 0);
  return {c.input(0).type(), kernel, ops::window_of(window(c, kernel, pads_apart)), ops::Layout::nchw,
          round_up};
}

// Where ceil_mode lets a window overhang the padding, ONNX's reference counts the overhang, and PyTorch and
// ONNX Runtime do not. What PyTorch can write follows PyTorch. For a dilated window nothing settles it.
Values average_pool(Call c) {
  const ops::Pool pooling = pool(c);
  const bool count_padding = flag(c, "count_include_pad");
  const ops::Slides slides = ops::slides_of(pooling.window, pooling.kernel);
  for (size_t i = 0; count_padding && pooling.round_up && i < slides.size(); ++i) {
    const ops::Slide& slide = slides[i];
    if (slide.dilation == 1) continue;
    const int64_t extent = constant_extent(spatial_extents(c.input(0))[i]);
    if ((slide.places(extent, true)->integer - 1) * slide.stride + slide.span() >
        extent + slide.pad_before + slide.pad_after) {
      fail("a dilated window that overhangs by ceil_mode has no agreed meaning with count_include_pad");
    }
  }
  return c.apply(ops::average_pool(pooling, count_padding), c.inputs());
}

Values max_pool(Call c) {
  ops::Pool pooling = pool(c, !c.wants_output(1));
  const Value x =
      with_varying_pads(c, ops::slides_of(pooling.window, pooling.kernel), lowest(c.input(0).dtype()));
  pooling.image = x.type();
  const Value y = c.apply(ops::max_pool(pooling), {x});
  if (!c.wants_output(1)) return y;
  return {y, c.apply(ops::max_pool_positions(pool(c), flag(c, "storage_order")), c.inputs())};
}

Values lp_pool(Call c) {
  return lp_norm(c, c.input(0),
                 [&](const Value& powers) { return c.apply(ops::sum_pool(pool(c)), {powers}); });
}

Values max_unpool(Call c) {
  const Value& x = c.input(0);
  const ops::Slides slides = fitting_window(c, list(c, "kernel_shape", spatial_extents(x).size(), 0));
  std::vector<Dim> shape = x.extents();
  for (size_t i = 0; i < slides.size(); ++i)
    shape[i + 2] =
        (shape[i + 2] - 1) * slides[i].stride + slides[i].size - slides[i].pad_before - slides[i].pad_after;
  if (c.has_input(2)) shape = c.extents(2);
  const Value zeros = broadcast(c, number(x.dtype(), 0), {volume(shape)});
  const Value places = reshape(c, c.input(1), {volume(x.extents())});
  return reshape(c,
                 c.apply(ops::scatter_elements(zeros.type(), places.type(), 0),
                         {zeros, places, reshape(c, x, places.extents())}),
                 shape);
}

}  // namespace

ops::Slides written_window(Call c, const Shape& sizes) {
  const size_t rank = sizes.size();
  const std::vector<int64_t> pads =
      auto_pad(c) == AutoPad::as_given ? list(c, "pads", 2 * rank, 0) : Shape(2 * rank);
  ops::Slides window;
  for (size_t i = 0; i < rank; ++i) {
    window.push_back({sizes[i], list(c, "strides", rank, 1)[i], list(c, "dilations", rank, 1)[i], pads[i],
                      pads[rank + i]});
    if (window[i].stride == 0) fail("a stride cannot be 0");
  }
  return window;
}

ops::Slides convolution_window(Call c, const Value& w) { return window(c, kernel_of(w)); }

Family window_family() {
  return {
      {"Conv", conv},        {"ConvTranspose", conv_transpose},
      {"MaxPool", max_pool}, {"AveragePool", average_pool},
      {"LpPool", lp_pool},   {"MaxUnpool", max_unpool},
  };
}

}  // namespace weft::onnx_import
