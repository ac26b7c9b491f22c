#pragma once
// Maps ONNX's element types to Weft's, and back.

#include <optional>
#include <string>

#include "weft/runtime/dtype.h"

namespace weft {

/// The domain of ONNX Runtime's own operators.
inline constexpr const char* microsoft_domain = "com.microsoft";

inline constexpr int64_t onnx_uint4 = 21, onnx_int4 = 22;
constexpr bool is_four_bits(int64_t code) { return code == onnx_uint4 || code == onnx_int4; }

/// The type for a `TensorProto.DataType`, if Weft has just that one.
std::optional<DType> exact_onnx_dtype(int64_t code);
int64_t onnx_element_type(DType type);

/// The same, but refuses a type that Weft lacks.
DType onnx_dtype(int64_t code);

/// The type in which a tensor of it is held, which for integers of four bits is a byte.
std::optional<DType> held_onnx_dtype(int64_t code);

/// "float16"
std::string onnx_dtype_name(int64_t code);

}  // namespace weft
