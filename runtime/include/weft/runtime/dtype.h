#pragma once
// Element types, and the mapping between them and C++ types.

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>

namespace weft {

/// The type of a tensor's elements. A bool is stored as one byte, 0 or 1.
enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, f16, bf16 };
using enum DType;

inline constexpr std::array all_dtypes = {boolean, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, f16, bf16};

/// The storage types, which are loaded, stored and cast, but have no arithmetic.
constexpr bool is_half(DType type) { return type == f16 || type == bf16; }
constexpr bool is_float(DType type) { return type == f32 || type == f64 || is_half(type); }
constexpr bool is_signed_integer(DType type) { return type >= i8 && type <= i64; }
constexpr bool is_unsigned_integer(DType type) { return type >= u8 && type <= u64; }
constexpr bool is_integer(DType type) { return is_signed_integer(type) || is_unsigned_integer(type); }

/// The 64-bit type that holds every value of `type`.
constexpr DType widest_like(DType type) {
  if (is_float(type)) return f64;
  return is_unsigned_integer(type) ? u64 : i64;
}

/// "bool", "i32", "f32", ...
std::string to_string(DType type);

/// An element of f16 or bf16.
template <DType type>
struct HalfFloat {
  HalfFloat() = default;
  /// The nearest value, with halves to even.
  explicit HalfFloat(double value);
  operator float() const;

  uint16_t bits = 0;
};
using Float16 = HalfFloat<f16>;
using BFloat16 = HalfFloat<bf16>;
extern template struct HalfFloat<f16>;
extern template struct HalfFloat<bf16>;

/// Writes the nearest elements of `type`, which is f16 or bf16, to `halves`.
void round_to_halves(std::span<const float> values, DType type, void* halves);

template <class T>
concept HalfElement = std::is_same_v<const T, const Float16> || std::is_same_v<const T, const BFloat16>;

template <class T>
  requires(HalfElement<T> || (std::is_arithmetic_v<T> && sizeof(T) <= 8))
constexpr DType dtype_of() {
  if (HalfElement<T>) return std::is_same_v<const T, const Float16> ? f16 : bf16;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? i8 : u8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? i16 : u16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? i32 : u32;
  return std::is_signed_v<T> ? i64 : u64;
}

/// Calls `visitor` with a zero of the C++ type that holds `type`.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType type, const Visitor& visitor) {
  // clang-format off
  switch (type) {
    case boolean: return visitor(bool{});
    case i8: return visitor(int8_t{});
    case i16: return visitor(int16_t{});
    case i32: return visitor(int32_t{});
    case i64: return visitor(int64_t{});
    case u8: return visitor(uint8_t{});
    case u16: return visitor(uint16_t{});
    case u32: return visitor(uint32_t{});
    case u64: return visitor(uint64_t{});
    case f32: return visitor(float{});
    case f16: return visitor(Float16{});
    case bf16: return visitor(BFloat16{});
    case f64: break;
  }
  // clang-format on
  return visitor(double{});
}

constexpr int size_in_bytes(DType type) {
  return visit_dtype(type, [](auto zero) { return static_cast<int>(sizeof(zero)); });
}

}  // namespace weft
