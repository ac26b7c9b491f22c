#pragma once
// Arrays of other libraries as buffers, by DLPack, and buffers as NumPy's and PyTorch's arrays.

#include <nanobind/ndarray.h>

#include "binding.h"

namespace weft::python {

/// A caller's array. Its buffer is the same memory, unless that is strided or misaligned.
class Borrowed {
 public:
  enum class Use : uint8_t { input, output };

  /// A Python number becomes a tensor of rank 0 and the type `for_numbers`. `name` is for errors.
  Borrowed(nb::handle object, Use use, const std::string& name, std::optional<DType> for_numbers = {});

  [[nodiscard]] const Buffer& buffer() const { return buffer_; }
  /// Brings the array up to date, if the buffer is a copy.
  void write_back() const;

 private:
  void copy_elements(bool to_array) const;

  nb::ndarray<nb::ro> array_;
  Buffer buffer_;
};

/// Shares the buffer's memory.
nb::object to_numpy(const Buffer& buffer);

bool is_torch_tensor(nb::handle object);
/// Its elements are not set.
nb::object new_torch_tensor(const TensorType& type);

}  // namespace weft::python
