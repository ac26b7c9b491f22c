#pragma once
// A small call of each operator in the library.

#include "support/checks.h"
#include "weft/operators/registry.h"

namespace weft::test {

struct Call {
  std::vector<TensorType> types;
  Attributes attributes = {};
};

inline Call call_of(const OperatorEntry& entry) {
  using Ints = std::vector<int64_t>;
  const TensorType image = {f32, {2, 4, 6, 7}}, matrix = {f32, {5, 6}}, boxes = {f32, {2, 9, 6}},
                   scores = {f32, {2, 3, 9}};
  const TensorType filters = {f32, {4, 4, 3, 3}}, places = {i64, {2, 2}};
  const Attributes padded = {{"pads", 1}, {"strides", 2}};
  const std::map<std::string, Call> calls = {
      {"broadcast", {{{f32, {5, 1}}}, {{"shape", Ints{5, 4}}}}},
      {"conv2d", {{image, filters}, padded}},
      {"conv_nd", {{image, filters}, padded}},
      {"conv_transpose", {{image, filters}, padded}},
      {"integer_conv2d", {{{u8, image.shape}, {i8, filters.shape}}, padded}},
      {"integer_dense", {{{u8, {5, 6}}, {i8, {6, 3}}}}},
      {"average_pool", {{image}, padded}},
      {"max_pool", {{image}, padded}},
      {"dense", {{matrix, {f32, {6, 3}}}}},
      {"matmul", {{matrix, {f32, {6, 3}}}}},
      {"einsum", {{matrix, {f32, {6, 3}}}}},
      {"quantize", {{matrix, {f32, {}}, {u8, {}}}}},
      {"dequantize", {{{u8, {5, 6}}, {f32, {}}, {u8, {}}}}},
      {"where", {{{boolean, {5, 6}}, matrix, matrix}}},
      {"gather", {{matrix, places}}},
      {"gather_elements", {{matrix, places}}},
      {"gather_nd", {{matrix, places}}},
      {"scatter_elements", {{matrix, places}, {{"reduction", "add"}}}},
      {"scatter_nd", {{matrix, places}, {{"reduction", "add"}}}},
      {"get_valid_counts", {{boxes}}},
      {"non_max_suppression", {{boxes}}},
      {"multibox_detection", {{scores}}},
      {"multibox_transform_loc", {{scores}}},
      {"onnx_nms", {{scores}, {{"most_per_class", 3}}}},
      {"roi_align", {{image, {f32, {3, 5}}}, {{"pooled_size", 2}, {"sample_ratio", 2}}}},
      {"onnx_roi_align", {{image, {f32, {3, 4}}}, {{"pooled_size", 2}, {"sample_ratio", 2}}}},
      {"pad", {{matrix}, {{"before", 2}, {"after", 1}, {"mode", "reflect"}}}},
      {"repeat", {{matrix}, {{"repeats", 2}}}},
      {"resample", {{matrix}, {{"extent", 9}}}},
      {"reshape", {{matrix}, {{"shape", Ints{3, 10}}}}},
      {"slice", {{matrix}, {{"starts", 4}, {"counts", 2}, {"steps", -2}}}},
      {"top_k", {{matrix}, {{"k", 3}}}},
      {"write_rows", {{image, {f32, {2, 4, 3, 7}}}}},
      {"block_dense", {{{f32, {3, 40}}, {f32, {5, 2}}}}},
      {"rotary", {{matrix, {f32, {3}}}}},
  };
  if (calls.contains(entry.name)) return calls.at(entry.name);
  const bool takes_bits = entry.name.starts_with("bitwise") || entry.name.starts_with("shift");
  const DType type = entry.name.starts_with("logical") ? boolean : takes_bits ? i32 : f32;
  return {std::vector<TensorType>(entry.inputs.size(), {type, image.shape})};
}

// Wide integers are indices or counts, of which 0 and 1 are always valid.
inline std::vector<Buffer> inputs_for(const Operator& op) {
  std::vector<Buffer> inputs;
  for (const Tensor& tensor : op.inputs()) {
    const Buffer& data = inputs.emplace_back(random_buffer(tensor.type(), inputs.size() + 1));
    visit_dtype(data.dtype(), [&]<class T>(T) {
      if constexpr (std::is_integral_v<T> && sizeof(T) >= 4) {
        for (T& value : data.values<T>()) value &= 1;
      }
    });
  }
  return inputs;
}

}  // namespace weft::test
