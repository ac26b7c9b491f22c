// Decodes ONNX's element types and tensors: inline, external, sparse, and of four bits.

#include "reader/tensors.h"

#include <weft_onnx.pb.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>

#include "reader/element_types.h"
#include "weft/graph/onnx_definition.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using weft_onnx::TensorProto;

static_assert(std::endian::native == std::endian::little, "ONNX stores numbers with the low byte first");

bool is_inside(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

fs::path external_path(const fs::path& location, const fs::path& model) {
  // The system ends a name at a null character, so it would open another path than the one checked here.
  if (location.native().find('\0') != std::string::npos)
    fail("the name of its external data has a null character");
  const fs::path folder = fs::absolute(model).parent_path();
  std::error_code error;
  const fs::path path = fs::weakly_canonical(folder / location, error);
  if (error) fail("its external data '{}' cannot be found: {}", location.string(), error.message());
  // Download caches link a model and its data alike to files in one other folder.
  if (location.is_absolute() ||
      !is_inside((folder / location).lexically_normal(), folder.lexically_normal()) ||
      !(is_inside(path, fs::canonical(folder, error)) ||
        is_inside(path, fs::weakly_canonical(model, error).parent_path()))) {
    fail("its external data '{}' is outside the model's folder", location.string());
  }
  if (!fs::is_regular_file(path, error)) {
    fail("its external data '{}' is missing; that file belongs beside the model", location.string());
  }
  return path;
}

Buffer read_external(const TensorProto& proto, const TensorType& type, ModelFiles& files) {
  std::map<std::string, std::string> fields = {{"offset", "0"}, {"length", std::to_string(type.bytes())}};
  for (const auto& entry : proto.external_data()) fields[entry.key()] = entry.value();
  const auto number = [&](const char* key) {
    const std::string& text = fields[key];
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size())
      fail("its external data has the {} '{}'", key, text);
    return value;
  };
  const std::string& location = fields["location"];
  const fs::path path =
      files.path_of("data " + location, [&] { return external_path(location, files.model()); });
  const uint64_t offset = number("offset");
  // Some exporters write a length of 0 for "as much as the tensor needs".
  if (number("length") != type.bytes() && number("length") != 0)
    fail("its external data has {} bytes, not {}", number("length"), type.bytes());
  const uint64_t size = fs::file_size(path);
  if (offset > size || type.bytes() > size - offset) {
    fail("its external data '{}' has only {} bytes: it is cut short, or is a Git LFS pointer", location,
         size);
  }
  Buffer buffer(type);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(static_cast<char*>(buffer.data()), static_cast<std::streamsize>(type.bytes()))) {
    fail("its external data '{}' cannot be read", location);
  }
  files.require_unchanged(fmt::format("{} bytes at {} of {}", type.bytes(), offset, location),
                          {static_cast<const char*>(buffer.data()), type.bytes()});
  return buffer;
}

template <class Numbers>
Buffer from_numbers(const Numbers& numbers, const TensorType& type) {
  if (numbers.size() != element_count(type.shape)) {
    fail("it has {} elements, but the shape {}", numbers.size(), to_string(type.shape));
  }
  Buffer buffer(type);
  visit_dtype(type.dtype, [&]<class T>(T) {
    std::ranges::transform(numbers, buffer.values<T>().begin(),
                           [](auto number) { return static_cast<T>(number); });
  });
  return buffer;
}

Buffer unpacked_nibbles(std::span<const uint8_t> pairs, const TensorType& type) {
  Buffer buffer(type);
  const std::span<uint8_t> bytes(static_cast<uint8_t*>(buffer.data()), buffer.size());
  const int sign = type.dtype == i8 ? 8 : 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<uint8_t>(((pairs[i / 2] >> i % 2 * 4 & 0xf) ^ sign) - sign);
  return buffer;
}

Buffer stored_elements(TensorProto& proto, const TensorType& type, ModelFiles& files) {
  if (proto.data_location() == TensorProto::EXTERNAL) return read_external(proto, type, files);
  if (proto.has_raw_data()) {
    const std::shared_ptr<std::string> bytes(proto.release_raw_data());
    if (bytes->size() != type.bytes()) fail("it has {} bytes, but is {}", bytes->size(), to_string(type));
    return Buffer::borrow(type, bytes->data(), bytes);
  }
  if (is_half(type.dtype)) {
    const auto bits = std::make_shared<const Buffer>(from_numbers(proto.int32_data(), {u16, type.shape}));
    return Buffer::borrow(type, bits->data(), bits);
  }
  if (type.dtype == f32) return from_numbers(proto.float_data(), type);
  if (type.dtype == f64) return from_numbers(proto.double_data(), type);
  if (type.dtype == i64) return from_numbers(proto.int64_data(), type);
  if (type.dtype == u32 || type.dtype == u64) return from_numbers(proto.uint64_data(), type);
  return from_numbers(proto.int32_data(), type);
}

}  // namespace

std::optional<DType> exact_onnx_dtype(int64_t code) {
  static const std::map<int64_t, DType> types = {
      {TensorProto::FLOAT, f32},    {TensorProto::DOUBLE, f64}, {TensorProto::BOOL, boolean},
      {TensorProto::INT8, i8},      {TensorProto::INT16, i16},  {TensorProto::INT32, i32},
      {TensorProto::INT64, i64},    {TensorProto::UINT8, u8},   {TensorProto::UINT16, u16},
      {TensorProto::UINT32, u32},   {TensorProto::UINT64, u64}, {TensorProto::FLOAT16, f16},
      {TensorProto::BFLOAT16, bf16}};
  const auto found = types.find(code);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

int64_t onnx_element_type(DType type) {
  int64_t code = 0;
  while (exact_onnx_dtype(code) != type) ++code;
  return code;
}

DType onnx_dtype(int64_t code) {
  const std::optional<DType> dtype = exact_onnx_dtype(code);
  if (!dtype) fail("the element type {} is not supported", onnx_dtype_name(code));
  return *dtype;
}

std::optional<DType> held_onnx_dtype(int64_t code) {
  if (!is_four_bits(code)) return exact_onnx_dtype(code);
  return code == onnx_int4 ? i8 : u8;
}

std::string onnx_dtype_name(int64_t code) {
  if (code > INT32_MAX || code < 0 || !TensorProto::DataType_IsValid(static_cast<int>(code)))
    return std::to_string(code);
  std::string name = TensorProto::DataType_Name(static_cast<TensorProto::DataType>(code));
  for (char& c : name) c = static_cast<char>(std::tolower(c));
  return name;
}

Buffer take_tensor(TensorProto& proto, ModelFiles& files) try {
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (is_four_bits(proto.data_type())) {
    const Buffer pairs = stored_elements(proto, {u8, {(element_count(shape) + 1) / 2}}, files);
    return unpacked_nibbles(pairs.values<uint8_t>(), {held_onnx_dtype(proto.data_type()).value(), shape});
  }
  Buffer buffer = stored_elements(proto, {onnx_dtype(proto.data_type()), shape}, files);
  if (buffer.dtype() == boolean) {
    for (uint8_t& byte : std::span(static_cast<uint8_t*>(buffer.data()), buffer.size()))
      byte = byte == 0 ? 0 : 1;
  }
  return buffer;
} catch (const Error& error) {
  fail("tensor '{}': {}", proto.name(), error.what());
}

Buffer take_tensor(weft_onnx::SparseTensorProto& proto, ModelFiles& files) {
  const std::string name = proto.values().name();
  const Buffer values = take_tensor(*proto.mutable_values(), files);
  const Buffer places = take_tensor(*proto.mutable_indices(), files);
  const Shape shape(proto.dims().begin(), proto.dims().end());
  // A place is either one position in row-major order, or an index for each axis.
  const bool is_flat = places.shape().size() == 1;
  const Shape extents = is_flat ? Shape{element_count(shape)} : shape;
  const auto count = static_cast<int64_t>(values.size());
  if (places.type() != TensorType{i64, is_flat ? Shape{count} : Shape{count, std::ssize(shape)}}) {
    fail("sparse tensor '{}' has {} values, but its indices are {}", name, count, to_string(places.type()));
  }
  Buffer dense(values.dtype(), shape);
  const size_t width = size_in_bytes(values.dtype());
  const int64_t* index = places.values<int64_t>().data();
  for (size_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      if (*index < 0 || *index >= extent)
        fail("sparse tensor '{}' has the index {}, which is outside {}", name, *index, to_string(shape));
      position = position * extent + *index++;
    }
    std::memcpy(static_cast<char*>(dense.data()) + position * width,
                static_cast<const char*>(values.data()) + i * width, width);
  }
  return dense;
}

Buffer read_onnx_tensor(const fs::path& path) {
  TensorProto proto;
  if (!proto.ParseFromString(read_file(path)) || !proto.has_data_type()) {
    fail("'{}' is not an ONNX tensor, or is cut short", path.string());
  }
  try {
    ModelFiles files(path);
    return take_tensor(proto, files);
  } catch (const Error& error) {
    fail("'{}': {}", path.string(), error.what());
  }
}

}  // namespace weft
