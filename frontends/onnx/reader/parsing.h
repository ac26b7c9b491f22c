#pragma once
// Turns a model's file into protobuf messages.

#include "reader/model_files.h"

namespace weft_onnx {
class ModelProto;
}  // namespace weft_onnx

namespace weft {

/// Says what the file is if it is no model.
weft_onnx::ModelProto parse_model(ModelFiles& files);

}  // namespace weft
