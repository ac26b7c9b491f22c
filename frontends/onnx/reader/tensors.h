#pragma once
// Makes buffers of the tensors in an ONNX file.

#include <filesystem>

#include "weft/runtime/buffer.h"

namespace weft_onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace weft_onnx

namespace weft {

/// Takes the elements out of `proto`, or reads them from the folder of `file`.
Buffer take_tensor(weft_onnx::TensorProto& proto, const std::filesystem::path& file);
/// The dense tensor that `proto` stands for.
Buffer take_tensor(weft_onnx::SparseTensorProto& proto, const std::filesystem::path& file);

}  // namespace weft
