// Checks shapes, and allocates, borrows and copies the elements of tensors.

#include "weft/runtime/buffer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "weft/runtime/allocate.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {

int64_t element_count(const Shape& shape) {
  if (shape.size() > max_rank) fail("a tensor has at most {} axes, not {}", max_rank, shape.size());
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail("the shape {} has a negative extent", to_string(shape));
  }
  // The other axes of an empty tensor are held to the limit too, since strides are made of them.
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent > max_elements / count) {
      fail("the shape {} is too large: a tensor holds at most {} elements", to_string(shape), max_elements);
    }
    count *= std::max<int64_t>(extent, 1);
  }
  return contains(shape, 0) ? 0 : count;
}

size_t TensorType::bytes() const { return static_cast<size_t>(element_count(shape) * size_in_bytes(dtype)); }

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string to_string(const TensorType& type) { return to_string(type.dtype) + to_string(type.shape); }

Buffer::Buffer() : type_{f32, {0}} {}

Buffer::Buffer(TensorType type) : type_(std::move(type)), size_(element_count(type_.shape)) {
  Allocation memory = allocate(bytes());
  if (!memory) fail("out of memory: {} needs {} bytes", to_string(type_), bytes());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Buffer Buffer::borrow(TensorType type, void* data, std::shared_ptr<const void> owner) {
  Buffer buffer;
  buffer.size_ = element_count(type.shape);
  if (data == nullptr && buffer.size_ > 0) fail("the memory given for {} is null", to_string(type));
  if (reinterpret_cast<uintptr_t>(data) % size_in_bytes(type.dtype) != 0) {
    fail("the memory given for {} is not aligned to {} bytes", to_string(type), size_in_bytes(type.dtype));
  }
  buffer.type_ = std::move(type);
  buffer.data_ = data;
  buffer.owner_ = std::move(owner);
  return buffer;
}

void Buffer::rebind(std::span<const int64_t> extents, void* data, std::shared_ptr<const void> owner) {
  type_.shape.assign(extents.begin(), extents.end());
  size_ = element_count(type_.shape);
  data_ = data;
  owner_ = std::move(owner);
}

Buffer Buffer::reshaped(Shape shape) const {
  if (static_cast<size_t>(element_count(shape)) != size_) {
    fail("cannot reshape {} to {}: the element counts differ", to_string(type_), to_string(shape));
  }
  return borrow({dtype(), std::move(shape)}, data_, owner_);
}

Buffer Buffer::clone() const {
  Buffer copy(type_);
  if (size_ > 0) std::memcpy(copy.data_, data_, bytes());
  return copy;
}

void Buffer::require_dtype(DType wanted) const {
  if (wanted != dtype()) fail("a buffer of {} cannot be read as {}", to_string(type_), to_string(wanted));
}

void Buffer::require_size(size_t count) const {
  if (count != size_) fail("{} holds {} elements, but {} were given", to_string(type_), size_, count);
}

}  // namespace weft
