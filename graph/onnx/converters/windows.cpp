#include <algorithm>

#include "building.h"
#include "onnx/converters/converters.h"
#include "weft/operators/conv.h"
#include "weft/operators/conv_nd.h"
#include "weft/operators/movement.h"
#include "weft/operators/pooling.h"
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

Shape spatial_extents(const Value& x) {
  if (x.rank() < 3) fail("it needs a batch, channels and a spatial axis, unlike {}", type_text(x));
  const std::vector<Dim>& shape = x.extents();
  return SymbolicType(f32, {shape.begin() + 2, shape.end()}).fixed().shape;
}

// The window with the pads that are written out.
ops::Slides written_window(Call c, const Shape& sizes) {
  const size_t rank = spatial_extents(c.input(0)).size();
  if (sizes.size() != rank) fail("a kernel of {} does not fit {}", to_string(sizes), type_text(c.input(0)));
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

void share_padding(ops::Slide& slide, int64_t total, bool more_after) {
  const int64_t half = total >> 1;
  slide.pad_before = more_after ? half : total - half;
  slide.pad_after = total - slide.pad_before;
}

ops::Slides window(Call c, const Shape& sizes) {
  ops::Slides slides = written_window(c, sizes);
  for (size_t i = 0; keeps_size(c) && i < slides.size(); ++i) {
    const int64_t extent = spatial_extents(c.input(0))[i];
    const int64_t reach = (extent - 1) / slides[i].stride * slides[i].stride + slides[i].span();
    share_padding(slides[i], std::max<int64_t>(reach - extent, 0), auto_pad(c) == AutoPad::same_upper);
  }
  return slides;
}

Value with_bias(Call c, const Value& y) {
  return c.has_input(2) ? map(c, "add", {y, along_axis(c.input(2), 1, y.rank(), c.name())}) : y;
}

Value conv2d(Call c, const Value& x, const Value& w, const ops::Slide& down, const ops::Slide& across,
             int64_t groups) {
  const ops::Window window = ops::window_of({down, across});
  return c.apply(ops::conv2d({x.type().fixed(), w.type().fixed().shape, window, groups}), {x, w});
}

Values conv(Call c) {
  const Value& x = c.input(0);
  const Value& w = c.input(1);
  const ops::Slides slides = window(c, spatial_extents(w));
  const int64_t groups = c.attributes().integer("group", 1);
  if (slides.size() == 2) return with_bias(c, conv2d(c, x, w, slides[0], slides[1], groups));
  if (slides.size() == 1) {
    return squeeze(
        c, with_bias(c, conv2d(c, unsqueeze(c, x, {2}), unsqueeze(c, w, {2}), {}, slides[0], groups)), {2});
  }
  return with_bias(
      c, c.apply(ops::conv_nd({x.type().fixed(), w.type().fixed().shape, ops::window_of(slides), groups}),
                 {x, w}));
}

Value zero_padded(Call c, const Value& x, const Shape& before, const Shape& after) {
  return c.apply(ops::pad(x.type(), before, after), {x, number(x.dtype(), 0)});
}

// Each phase of the stride is an ordinary convolution with every so-manyth tap, flipped. One conv2d computes
// all phases as channels, which are then interleaved. That skips the zeros, and has a recipe.
Value conv_transpose_by_phases(Call c, const ops::Slide& down, const ops::Slide& across,
                               const Shape& wanted) {
  const Value& x = c.input(0);
  const int64_t inputs = x.bound().shape[1];
  const int64_t outputs = wanted[1];
  const int64_t rows = (down.size - 1) / down.stride + 1;
  const int64_t columns = (across.size - 1) / across.stride + 1;
  Value w = zero_padded(c, c.input(1), {0, 0, 0, 0},
                        {0, 0, rows * down.stride - down.size, columns * across.stride - across.size});
  w = reshape(c, w, {inputs, outputs, rows, down.stride, columns, across.stride});
  w = c.apply(ops::slice(w.type(), {{0, inputs},
                                    {0, outputs},
                                    {rows - 1, rows, -1},
                                    {0, down.stride},
                                    {columns - 1, columns, -1},
                                    {0, across.stride}}),
              {w});
  w = reshape(c, transpose(c, w, {3, 5, 1, 0, 2, 4}),
              {down.stride * across.stride * outputs, inputs, rows, columns});

  Value y = conv2d(c, x, w, {rows, 1, 1, rows - 1, rows - 1}, {columns, 1, 1, columns - 1, columns - 1}, 1);
  const Shape phases = y.bound().shape;
  const int64_t height = phases[2] * down.stride;
  const int64_t width = phases[3] * across.stride;
  y = transpose(c, reshape(c, y, {wanted[0], down.stride, across.stride, outputs, phases[2], phases[3]}),
                {0, 4, 1, 5, 2, 3});
  y = transpose(c, reshape(c, y, {wanted[0], height, width, outputs}), {0, 3, 1, 2});
  return zero_padded(c, y, {0, 0, -down.pad_before, -across.pad_before},
                     {0, 0, wanted[2] + down.pad_before - height, wanted[3] + across.pad_before - width});
}

Values conv_transpose(Call c) {
  const Value& x = c.input(0);
  const Value& w = c.input(1);
  ops::Slides slides = written_window(c, spatial_extents(w));
  const Shape extents = spatial_extents(x);
  const std::vector<int64_t> extra = list(c, "output_padding", slides.size(), 0);
  for (size_t i = 0; i < slides.size(); ++i) {
    const int64_t full = (extents[i] - 1) * slides[i].stride + slides[i].span() + extra[i];
    if (c.attributes().has("output_shape") || keeps_size(c)) {
      const int64_t wanted = c.attributes().has("output_shape") ? list(c, "output_shape", slides.size(), 0)[i]
                                                                : extents[i] * slides[i].stride;
      share_padding(slides[i], std::max<int64_t>(full - wanted, 0), auto_pad(c) == AutoPad::same_upper);
      slides[i].pad_after -= std::max<int64_t>(wanted - full, 0);
    }
    slides[i].pad_after -= extra[i];
  }
  const ops::ConvNd conv = {x.type().fixed(), w.type().fixed().shape, ops::window_of(slides),
                            c.attributes().integer("group", 1)};
  const Value y = c.apply(ops::conv_transpose(conv), {x, w});
  const bool by_phases =
      slides.size() == 2 && conv.groups == 1 && slides[0].dilation == 1 && slides[1].dilation == 1;
  return with_bias(c, by_phases ? conv_transpose_by_phases(c, slides[0], slides[1], y.bound().shape) : y);
}

ops::Pool pool(Call c) {
  const bool round_up = flag(c, "ceil_mode") && auto_pad(c) == AutoPad::as_given;
  const Shape kernel = list(c, "kernel_shape", spatial_extents(c.input(0)).size(), 0);
  return {c.input(0).type(), kernel, ops::window_of(window(c, kernel)), ops::Layout::nchw, round_up};
}

// Where ceil_mode lets a window overhang the padding, ONNX's reference counts the overhang, and PyTorch and
// ONNX Runtime do not. What PyTorch can write follows PyTorch. For a dilated window nothing settles it.
Values average_pool(Call c) {
  const ops::Pool pooling = pool(c);
  const bool count_padding = flag(c, "count_include_pad");
  const ops::Slides slides = ops::slides_of(pooling.window, pooling.kernel);
  for (size_t i = 0; count_padding && pooling.round_up && i < slides.size(); ++i) {
    const ops::Slide& slide = slides[i];
    const int64_t extent = spatial_extents(c.input(0))[i];
    if (slide.dilation > 1 && (slide.places(extent, true) - 1) * slide.stride + slide.span() >
                                  extent + slide.pad_before + slide.pad_after) {
      fail("a dilated window that overhangs by ceil_mode has no agreed meaning with count_include_pad");
    }
  }
  return c.apply(ops::average_pool(pooling, count_padding), c.inputs());
}

Values max_pool(Call c) {
  const Value y = c.apply(ops::max_pool(pool(c)), c.inputs());
  if (!c.wants_output(1)) return y;
  return {y, c.apply(ops::max_pool_positions(pool(c), flag(c, "storage_order")), c.inputs())};
}

}  // namespace

ops::Slides convolution_window(Call c, const Value& w) { return window(c, spatial_extents(w)); }

Family window_family() {
  return {
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"MaxPool", max_pool},
      {"AveragePool", average_pool},
  };
}

}  // namespace weft::onnx_import
