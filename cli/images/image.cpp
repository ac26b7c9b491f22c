// Converts the channels of an image, and resizes, crops and normalizes it.

#include "images/image.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "flags/settings.h"
#include "images/image_file.h"
#include "weft/dsl/interpreter.h"
#include "weft/operators/resize.h"
#include "weft/runtime/fail.h"

namespace weft::cli {
namespace {

// Pixels are u16[height, width, channels].

// How a model wants its image. A size that is left open is 0.
struct Format {
  bool batched = true;
  bool channels_first = true;
  int64_t channels = 3, height = 0, width = 0;
};

Format format_of(const OnnxType& wanted) {
  if (!wanted.shape) return {};
  Shape shape;
  for (const OnnxExtent& extent : *wanted.shape) {
    shape.push_back(std::holds_alternative<int64_t>(extent) ? std::get<int64_t>(extent) : 0);
  }
  const bool batched = shape.size() == 4;
  if (batched) shape.erase(shape.begin());
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == 3; };
  if (shape.size() == 3 && is_channels(shape[0])) return {batched, true, shape[0], shape[1], shape[2]};
  if (shape.size() == 3 && is_channels(shape[2])) return {batched, false, shape[2], shape[0], shape[1]};
  if (shape.size() == 3 && shape[0] == 4) return {batched, true, 4, shape[1], shape[2]};
  if (shape.size() == 3 && shape[2] == 4) return {batched, false, 4, shape[0], shape[1]};
  // Of three axes, an open first one is a batch of grey images.
  if (shape.size() == 3 && shape[0] == 0) return {batched, true, batched ? 3 : 1, shape[1], shape[2]};
  fail("the input {} is not an image with 1, 3 or 4 channels", to_string(wanted));
}

// With fewer than four channels, what is transparent is laid on white.
Buffer with_channels(const Image& image, int64_t channels) {
  if (channels == 4) return image.pixels;
  const Buffer result(u16, {image.pixels.shape()[0], image.pixels.shape()[1], channels});
  const uint16_t* rgba = image.pixels.values<uint16_t>().data();
  const std::span<uint16_t> values = result.values<uint16_t>();
  for (size_t at = 0; at < values.size(); at += channels, rgba += 4) {
    const double opacity = static_cast<double>(rgba[3]) / image.white;
    const auto on_white = [&](double value) {
      return static_cast<uint16_t>(std::lround(std::lerp(image.white, value, opacity)));
    };
    if (channels == 1) {
      values[at] = on_white(0.299 * rgba[0] + 0.587 * rgba[1] + 0.114 * rgba[2]);  // BT.601, as in Pillow.
    } else {
      std::transform(rgba, rgba + 3, &values[at], on_white);
    }
  }
  return result;
}

// With a triangle filter that widens when shrinking: the "bilinear" with which most models were trained.
Buffer resized_along(const Buffer& pixels, size_t axis, int64_t extent) {
  Shape shape = pixels.shape();
  const int64_t from = std::exchange(shape[axis], extent);
  const Buffer result(u16, shape);
  const double stride = static_cast<double>(from) / static_cast<double>(extent);
  std::vector<double> centers(extent);
  for (size_t i = 0; i < centers.size(); ++i) centers[i] = (static_cast<double>(i) + 0.5) * stride - 0.5;
  const Tensor coordinates = input("coordinates", f64, {extent});
  const ops::Interpolation filter = {.stretch = std::max(stride, 1.0), .exclude_outside = true};
  const std::vector<Buffer> table =
      interpret(Operator("table", coordinates, ops::interpolation_table(coordinates, from, f32, filter)),
                {Buffer::of({extent}, centers)});

  const int64_t taps = table[0].shape()[1];
  const int64_t inner = axis == 0 ? shape[1] * shape[2] : shape[2];
  const int32_t* const positions = table[0].values<int32_t>().data();
  const float* const weights = table[1].values<float>().data();
  const uint16_t* const source = pixels.values<uint16_t>().data();
  int64_t flat = 0;
  for (uint16_t& value : result.values<uint16_t>()) {
    const int64_t place = flat / inner % extent;
    const uint16_t* const line = source + flat / inner / extent * from * inner + flat % inner;
    float total = 0;
    for (int64_t t = place * taps; t < (place + 1) * taps; ++t)
      total += weights[t] * static_cast<float>(line[positions[t] * inner]);
    value = static_cast<uint16_t>(std::lround(total));
    ++flat;
  }
  return result;
}

Buffer resized(const Buffer& pixels, Shape size) {
  const Shape& from = pixels.shape();
  if (size.size() == 1) {
    const int64_t shorter = std::min(from[0], from[1]);
    size = {from[0] * size[0] / shorter, from[1] * size[0] / shorter};
  }
  return resized_along(resized_along(pixels, 1, size[1]), 0, size[0]);
}

Buffer cropped(const Buffer& pixels, const Shape& size) {
  const Shape& from = pixels.shape();
  Buffer result(u16, {size.front(), size.back(), from[2]});
  if (size.front() > from[0] || size.back() > from[1]) {
    fail("cannot crop {}x{} from an image of {}x{}; give --resize", size.front(), size.back(), from[0],
         from[1]);
  }
  const int64_t row_length = size.back() * from[2];
  // As in torchvision, half a pixel rounds to even.
  const auto margin = [](int64_t spare) { return std::lrint(static_cast<double>(spare) / 2); };
  for (int64_t y = 0; y < size.front(); ++y) {
    const int64_t start =
        ((y + margin(from[0] - size.front())) * from[1] + margin(from[1] - size.back())) * from[2];
    std::copy_n(pixels.values<uint16_t>().begin() + start, row_length,
                result.values<uint16_t>().begin() + y * row_length);
  }
  return result;
}

double for_channel(const char* flag, const std::vector<double>& values, size_t channel, size_t channels,
                   double if_absent) {
  if (values.size() > 1 && values.size() != channels)
    fail("{} has {} numbers for {} channels", flag, values.size(), channels);
  return values.empty() ? if_absent : values[channel % values.size()];
}

template <class T>
Buffer laid_out(const Buffer& pixels, double white, const Format& format, const Preprocessing& steps) {
  Shape shape = pixels.shape();
  if (format.channels_first) std::ranges::rotate(shape, shape.end() - 1);
  if (format.batched) shape.insert(shape.begin(), 1);
  Buffer result(dtype_of<T>(), shape);
  const auto channels = static_cast<size_t>(format.channels);
  const size_t area = pixels.size() / channels;
  const std::span<uint16_t> levels = pixels.values<uint16_t>();
  const std::span<T> values = result.values<T>();
  for (size_t c = 0; c < channels; ++c) {
    const double mean = for_channel("--mean", steps.mean, c, channels, 0);
    const double deviation = for_channel("--std", steps.deviation, c, channels, 1);
    for (size_t i = 0; i < area; ++i) {
      const double level = levels[i * channels + c] / white;
      values[format.channels_first ? c * area + i : i * channels + c] =
          static_cast<T>(std::is_floating_point_v<T> ? (level - mean) / deviation
                                                     : std::round(level * std::numeric_limits<T>::max()));
    }
  }
  return result;
}

}  // namespace

Buffer load_image(const std::filesystem::path& path, const OnnxType& wanted, const Preprocessing& steps) {
  const Image image = read_image(path);
  const Format format = format_of(wanted);
  Buffer pixels = with_channels(image, format.channels);
  if (!steps.resize.empty()) pixels = resized(pixels, steps.resize);
  if (!steps.crop.empty()) pixels = cropped(pixels, steps.crop);
  if (steps.resize.empty() && steps.crop.empty() && format.height > 0 && format.width > 0 &&
      pixels.shape() != Shape{format.height, format.width, format.channels}) {
    note(fmt::format("resized '{}' to {}x{}", path.string(), format.height, format.width));
    pixels = resized(pixels, {format.height, format.width});
  }
  if (is_float(wanted.dtype.value_or(f32))) return laid_out<float>(pixels, image.white, format, steps);
  if (!steps.mean.empty() || !steps.deviation.empty())
    fail("--mean and --std do not apply to the integers of {}", to_string(wanted));
  const bool keeps_16_bits = image.white > UINT8_MAX && size_in_bytes(wanted.dtype.value_or(u8)) > 1;
  return (keeps_16_bits ? laid_out<uint16_t> : laid_out<uint8_t>)(pixels, image.white, format, steps);
}

}  // namespace weft::cli
