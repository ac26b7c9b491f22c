#pragma once
// The layout, strides, dilations and padding that convolutions and poolings take.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace weft::ops {

/// The order of an image's axes: channels first or channels last.
enum class Layout : uint8_t { nchw, nhwc };

/// A number for each spatial axis, height first, or one for all of them: `{2, 1}` or `2`.
class PerAxis {
 public:
  PerAxis(int64_t all) : values_{all} {}
  PerAxis(std::initializer_list<int64_t> each) : values_(each) {}
  PerAxis(std::vector<int64_t> each) : values_(std::move(each)) {}

  int64_t operator[](size_t axis) const { return values_.at(values_.size() == 1 ? 0 : axis); }
  /// One number for each of `axes`. Refuses a list of another length, which it calls `name`.
  [[nodiscard]] std::vector<int64_t> for_axes(size_t axes, const char* name) const;

 private:
  std::vector<int64_t> values_;
};

/// How a convolution's or a pooling's window slides over an image.
struct Window {
  PerAxis strides = 1;
  PerAxis dilations = 1;
  PerAxis pads_before = 0;
  PerAxis pads_after = 0;
};

}  // namespace weft::ops
