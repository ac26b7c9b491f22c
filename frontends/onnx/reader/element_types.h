#pragma once
// Maps ONNX's element types to Weft's, and back.

#include <optional>
#include <string>

#include "weft/runtime/dtype.h"

namespace weft {

inline constexpr int64_t onnx_float16 = 10;
inline constexpr int64_t onnx_bfloat16 = 16;

/// The type for a `TensorProto.DataType`, if Weft has just that one.
std::optional<DType> exact_onnx_dtype(int64_t code);
int64_t onnx_element_type(DType type);

/// The type that values of it are computed in, which for half precision is f32. Refuses any other.
DType onnx_dtype(int64_t code);

/// "float16"
std::string onnx_dtype_name(int64_t code);

}  // namespace weft
