#include "weft/operators/sliding.h"

#include <algorithm>

#include "weft/runtime/buffer.h"
#include "weft/runtime/fail.h"

namespace weft::ops {

int64_t Slide::places(int64_t extent, bool round_up) const {
  if (std::min({size, stride, dilation}) < 1 || std::min(pad_before, pad_after) < 0 ||
      std::max({size, stride, dilation, pad_before, pad_after}) > max_elements) {
    fail("a window cannot have size {}, stride {}, dilation {} and pads {} and {}", size, stride, dilation,
         pad_before, pad_after);
  }
  const int64_t room = extent + pad_before + pad_after - span() + (round_up ? stride - 1 : 0);
  if (room < 0) {
    fail("a window that spans {} does not fit in {} elements with pads {} and {}", span(), extent, pad_before,
         pad_after);
  }
  const int64_t last = room / stride;
  return round_up && last * stride >= extent + pad_before ? last : last + 1;
}

}  // namespace weft::ops
