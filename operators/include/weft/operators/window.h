#pragma once

#include <array>
#include <cstdint>

namespace weft::ops {

/// The order of an image's axes: channels first or channels last.
enum class Layout : uint8_t { nchw, nhwc };

/// How a window slides over an image. Pairs are (height, width).
struct Window {
  std::array<int64_t, 2> strides = {1, 1};
  std::array<int64_t, 2> dilations = {1, 1};
  std::array<int64_t, 2> pads_before = {0, 0};
  std::array<int64_t, 2> pads_after = {0, 0};
};

}  // namespace weft::ops
