#pragma once
// Memory for the tables of one walk over an expression, most of which fit on the stack.

#include <array>
#include <memory_resource>

namespace weft {

class ShortLivedMemory : public std::pmr::monotonic_buffer_resource {
 public:
  ShortLivedMemory() : monotonic_buffer_resource(&first_, sizeof first_) {}

 private:
  std::array<std::byte, 1024> first_;
};

}  // namespace weft
