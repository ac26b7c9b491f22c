// Counts the places of a sliding window, and converts windows and layouts to and from attributes.

#include "weft/operators/authoring/sliding.h"

#include <algorithm>

#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/fail.h"

namespace weft::ops {

Expr Slide::fits(const Dim& extent, bool round_up) const {
  const int64_t least = span() - pad_before - pad_after - (round_up ? stride - 1 : 0);
  return least > max_elements ? Expr(false) : extent >= std::max<int64_t>(least, 0);
}

Dim Slide::places(const Dim& extent, bool round_up) const {
  if (std::min({size, stride, dilation}) < 1 || std::min(pad_before, pad_after) < 0 ||
      std::max({size, stride, dilation, pad_before, pad_after}) > max_elements) {
    fail("a window cannot have size {}, stride {}, dilation {} and pads {} and {}", size, stride, dilation,
         pad_before, pad_after);
  }
  if (fits(extent, round_up).as_integer() == 0) {
    fail("a window that spans {} does not fit in {} elements with pads {} and {}", span(), to_string(extent),
         pad_before, pad_after);
  }
  const int64_t spare = pad_before + pad_after - span() + (round_up ? stride - 1 : 0);
  // With `round_up`, no window starts in the padding after the image.
  const int64_t reach = round_up && spare >= pad_before ? std::max(spare - stride, pad_before - 1) : spare;
  if (const std::optional<int64_t> known = extent.as_integer())
    return {(*known + reach + stride) / stride, SourceLocation()};
  return {Facts().simplify((extent + reach) / stride + 1), SourceLocation()};
}

std::vector<int64_t> PerAxis::for_axes(size_t axes, const char* name) const {
  if (values_.size() != 1 && values_.size() != axes)
    fail("'{}' needs 1 or {} numbers, but has {}", name, axes, values_.size());
  std::vector<int64_t> each = values_;
  each.resize(axes, values_.empty() ? 0 : values_[0]);
  return each;
}

Slides slides_of(const Window& window, const Shape& kernel) {
  const Attributes each = attributes_of(window, kernel.size());
  Slides slides;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const auto at = [&](const char* name) { return each.integers(name)[i]; };
    slides.push_back({kernel[i], at("strides"), at("dilations"), at("pads_before"), at("pads_after")});
  }
  return slides;
}

Window window_of(const Slides& slides) {
  const auto each = [&](int64_t Slide::* member) {
    std::vector<int64_t> values;
    values.reserve(slides.size());
    for (const Slide& slide : slides) values.push_back(slide.*member);
    return values;
  };
  return {each(&Slide::stride), each(&Slide::dilation), each(&Slide::pad_before), each(&Slide::pad_after)};
}

Attributes attributes_of(const Window& window, size_t axes) {
  Attributes attributes;
  for (const auto& [name, values] : {std::pair{"strides", &window.strides},
                                     {"dilations", &window.dilations},
                                     {"pads_before", &window.pads_before},
                                     {"pads_after", &window.pads_after}}) {
    attributes = attributes.with(name, values->for_axes(axes, name));
  }
  return attributes;
}

Window window_from(const Attributes& attributes) {
  const std::vector<int64_t> pads = attributes.integers("pads", {0});
  return {attributes.integers("strides", {1}), attributes.integers("dilations", {1}),
          attributes.integers("pads_before", pads), attributes.integers("pads_after", pads)};
}

const char* layout_name(Layout layout) { return layout == Layout::nchw ? "nchw" : "nhwc"; }

Layout layout_from(const Attributes& attributes, const std::string& name) {
  return static_cast<Layout>(attributes.choice(name, {"nchw", "nhwc"}));
}

}  // namespace weft::ops
