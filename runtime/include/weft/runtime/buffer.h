#pragma once
// Shapes, tensor types and the arrays that kernels read and write.

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/runtime/dtype.h"
#include "weft/runtime/limits.h"

namespace weft {

using Shape = std::vector<int64_t>;

/// Refuses a negative extent, and a shape past `max_rank` or `max_elements`.
int64_t element_count(const Shape& shape);

struct TensorType {
  DType dtype = f32;
  Shape shape;

  [[nodiscard]] size_t bytes() const;
  bool operator==(const TensorType&) const = default;
};

std::string to_string(const Shape& shape);      ///< "[1, 3]"
std::string to_string(const TensorType& type);  ///< "f32[1, 3]"

/// A handle to a dense row-major array. Copies share the elements.
class Buffer {
 public:
  /// Holds no elements: f32[0].
  Buffer();
  /// Zeros, aligned to a cache line.
  explicit Buffer(TensorType type);
  Buffer(DType dtype, Shape shape) : Buffer(TensorType{dtype, std::move(shape)}) {}

  /// A view of the caller's memory, which need only be aligned for one element. `owner` is kept alive.
  static Buffer borrow(TensorType type, void* data, std::shared_ptr<const void> owner = nullptr);

  /// Makes this handle a view of other memory with other extents, of the same rank. Allocates nothing.
  void rebind(std::span<const int64_t> extents, void* data, std::shared_ptr<const void> owner);

  /// A copy of `values`, whose count must fit `shape`.
  template <class T>
  static Buffer of(Shape shape, const std::vector<T>& values) {
    Buffer buffer(dtype_of<T>(), std::move(shape));
    buffer.require_size(values.size());
    const std::span<T> elements = buffer.values<T>();
    for (size_t i = 0; i < values.size(); ++i) elements[i] = values[i];
    return buffer;
  }

  [[nodiscard]] const TensorType& type() const { return type_; }
  [[nodiscard]] DType dtype() const { return type_.dtype; }
  [[nodiscard]] const Shape& shape() const { return type_.shape; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] size_t bytes() const { return size_ * size_in_bytes(dtype()); }
  [[nodiscard]] void* data() const { return data_; }

  /// The elements. Refuses a `T` that is not the buffer's type.
  template <class T>
  [[nodiscard]] std::span<T> values() const {
    require_dtype(dtype_of<T>());
    return {static_cast<T*>(data_), size_};
  }

  template <class T>
  [[nodiscard]] std::vector<T> to_vector() const {
    const std::span<T> elements = values<T>();
    return {elements.begin(), elements.end()};
  }

  /// The same elements under another shape.
  [[nodiscard]] Buffer reshaped(Shape shape) const;
  [[nodiscard]] Buffer clone() const;

 private:
  void require_dtype(DType wanted) const;
  void require_size(size_t count) const;

  TensorType type_;
  size_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace weft
