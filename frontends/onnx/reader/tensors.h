#pragma once
// Makes buffers of the tensors in an ONNX file.

#include "reader/model_files.h"
#include "weft/runtime/buffer.h"

namespace weft_onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace weft_onnx

namespace weft {

/// Takes the elements out of `proto`, or reads them from a file beside the model.
Buffer take_tensor(weft_onnx::TensorProto& proto, ModelFiles& files);
/// The dense tensor that `proto` stands for.
Buffer take_tensor(weft_onnx::SparseTensorProto& proto, ModelFiles& files);

}  // namespace weft
