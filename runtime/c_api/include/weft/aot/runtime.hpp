#pragma once
// Typed views and owning handles over <weft/aot/runtime.h>. C++17. Nothing here throws.

#include <type_traits>
#include <utility>

#include "weft/aot/runtime.h"

namespace weft::aot {

/// The bits of an element of half precision.
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

template <class T>
constexpr bool is_half = std::is_same_v<const T, const Float16> || std::is_same_v<const T, const BFloat16>;

template <class T>
constexpr weft_dtype dtype_of() {
  static_assert(is_half<T> || (std::is_arithmetic_v<T> && sizeof(T) <= 8),
                "elements are bool, integers or floats");
  if (is_half<T>) return std::is_same_v<const T, const Float16> ? WEFT_F16 : WEFT_BF16;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return WEFT_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? WEFT_F32 : WEFT_F64;
  const int log2_bytes = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  return static_cast<weft_dtype>((std::is_signed_v<T> ? WEFT_I8 : WEFT_U8) + log2_bytes);
}

/// The caller's dense row-major array, written `{values, rows, columns}`. A wrong type or rank does not
/// compile.
template <class T, int Rank>
class View {
  /// A model's input of half precision takes floats too.
  template <class Other>
  static constexpr bool takes_as_half =
      is_half<T> && std::is_const_v<T> && std::is_same_v<const Other, const float>;

 public:
  template <class... Extents, std::enable_if_t<sizeof...(Extents) == Rank, int> = 0>
  View(T* data, Extents... extents)
      : tensor_{const_cast<std::remove_const_t<T>*>(data),
                dtype_of<T>(),
                Rank,
                {static_cast<int64_t>(extents)...}} {}

  template <class Other, std::enable_if_t<std::is_same_v<const Other, T> || takes_as_half<Other>, int> = 0>
  View(const View<Other, Rank>& other) : tensor_(*other.get()) {}

  template <class Wide, class... Extents,
            std::enable_if_t<takes_as_half<Wide> && sizeof...(Extents) == Rank, int> = 0>
  View(Wide* data, Extents... extents) : View(View<Wide, Rank>(data, extents...)) {}

  [[nodiscard]] const weft_tensor* get() const { return &tensor_; }

 private:
  weft_tensor tensor_;
};

/// Owns a C object. Pass `out()` where a function fills in a pointer.
template <class T, void (*destroy)(T*)>
class Handle {
 public:
  Handle() = default;
  Handle(Handle&& other) noexcept : pointer_(other.pointer_) { other.pointer_ = nullptr; }
  Handle& operator=(Handle other) noexcept {
    std::swap(pointer_, other.pointer_);
    return *this;
  }
  ~Handle() { destroy(pointer_); }

  [[nodiscard]] T* get() const { return pointer_; }

  /// Destroys what is held, and gives the place for a new pointer.
  T** out() {
    *this = Handle();
    return &pointer_;
  }

 private:
  T* pointer_ = nullptr;
};

using Context = Handle<weft_context, weft_context_destroy>;
using Packed = Handle<weft_packed, weft_packed_destroy>;
using Model = Handle<weft_model, weft_model_destroy>;
using Workspace = Handle<weft_workspace, weft_workspace_destroy>;

}  // namespace weft::aot

// These take handles, as the overloads in a library's .hpp do.
inline weft_status weft_context_create(int threads, weft::aot::Context& context) {
  return weft_context_create(threads, context.out());
}
inline weft_status weft_workspace_create(const weft::aot::Model& model, int threads,
                                         weft::aot::Workspace& workspace) {
  return weft_workspace_create(model.get(), threads, workspace.out());
}
inline weft_status weft_workspace_output(const weft::aot::Workspace& workspace, int index,
                                         weft_tensor* output) {
  return weft_workspace_output(workspace.get(), index, output);
}
