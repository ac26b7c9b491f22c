#pragma once
// The number rules of the language, on single values.

#include <bit>

#include "weft/dsl/ir.h"

namespace weft {

/// A value of any type: an integer extended from its type, or a float's bits.
using Scalar = int64_t;

template <class T>
Scalar pack(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<Scalar>(value);
  } else if constexpr (HalfElement<T>) {
    return value.bits;
  } else {
    return static_cast<Scalar>(value);
  }
}

template <class T>
T unpack(Scalar value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(value));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(value);
  } else if constexpr (HalfElement<T>) {
    return std::bit_cast<T>(static_cast<uint16_t>(value));
  } else {
    return static_cast<T>(value);
  }
}

Scalar value_of_constant(const Expr& constant);
Expr constant_of(Scalar value, DType type);

/// Applies an operation that reads all of its one or two operands, and gives a value of type `result`.
using Arithmetic = Scalar (*)(Op op, DType result, Scalar a, Scalar b);

/// The arithmetic for a first operand of this type.
Arithmetic arithmetic_on(DType operand);

}  // namespace weft
