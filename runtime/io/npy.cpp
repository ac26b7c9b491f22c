// Parses and writes NumPy's array file format.

#include "weft/runtime/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "weft/runtime/allocate.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t version_bytes = 2;  // Major and minor.

/// The size of the field that holds the header's length.
constexpr size_t length_field_bytes(int version) { return version == 1 ? 2 : 4; }

struct Header {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

/// NumPy's code for a type, without the byte order: "f4". It has no bfloat16, and saves that of ml_dtypes as
/// raw bytes.
std::string type_code(DType type) {
  if (type == bf16) return "V2";
  return fmt::format("{}{}", to_string(type).front(), size_in_bytes(type));
}

std::string_view take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) fail("it is cut short inside its header");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

std::string_view skip(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.size(), text.find_first_not_of(letters)));
}

/// The header is a Python dictionary. This is its text from the value of `key` onward.
std::string_view entry(std::string_view dictionary, std::string_view key) {
  const size_t at = dictionary.find(key);
  if (at == std::string_view::npos) fail("its header has no '{}'", key);
  return skip(dictionary.substr(at + key.size()), "'\": ");
}

DType parse_dtype(std::string_view text) {
  if (text.starts_with('[')) fail("it holds records; save one field of them");
  const std::string_view name = text.substr(0, text.find_first_of("'\""));
  for (const DType type : all_dtypes) {
    if (skip(name, "<>|=") == type_code(type)) return type;
  }
  fail("its element type '{}' is not bool, an integer or a float of 16 to 64 bits; convert it with astype()",
       name);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) fail("its header has a damaged shape");
  Shape shape;
  // Python 2 wrote an L after long integers.
  for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) fail("its header has a damaged shape");
    text.remove_prefix(end - text.data());
  }
  return shape;
}

Header take_header(std::string_view& bytes) {
  if (bytes.empty()) fail("it is empty");
  if (bytes.starts_with("PK")) fail("it is a zip archive, such as .npz; save one array with numpy.save()");
  if (!bytes.starts_with(magic)) fail("it is not a NumPy array file; write it with numpy.save()");
  take(bytes, magic.size());
  const int version = static_cast<uint8_t>(take(bytes, version_bytes).front());
  if (version < 1 || version > 3) fail("its format version is {}, and only 1 to 3 are known", version);
  const std::string_view length_bytes = take(bytes, length_field_bytes(version));
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());

  const std::string_view dictionary = take(bytes, length);
  const std::string_view type = entry(dictionary, "descr");
  const std::string_view order = entry(dictionary, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) fail("its header has a damaged order");
  return {{parse_dtype(type), parse_shape(entry(dictionary, "shape"))},
          type.starts_with('>'),
          order.starts_with("True")};
}

void copy_from_fortran_order(const char* from, const Buffer& to) {
  const size_t width = size_in_bytes(to.dtype());
  for (size_t i = 0; i < to.size(); ++i) {
    size_t rest = i;
    size_t offset = 0;
    for (const size_t extent : to.shape()) {
      offset = (offset * extent) + (rest % extent);
      rest /= extent;
    }
    std::memcpy(static_cast<char*>(to.data()) + (offset * width), from + (i * width), width);
  }
}

Buffer parse(std::string_view bytes) {
  const Header header = take_header(bytes);
  if (bytes.size() != header.type.bytes()) {
    fail("it {}: {} takes {} bytes, but {} follow the header",
         bytes.size() < header.type.bytes() ? "is cut short" : "holds more than one array",
         to_string(header.type), header.type.bytes(), bytes.size());
  }
  Buffer buffer(header.type);
  const std::span<char> data(static_cast<char*>(buffer.data()), buffer.bytes());
  if (header.fortran_order) {
    copy_from_fortran_order(bytes.data(), buffer);
  } else {
    std::ranges::copy(bytes, data.begin());
  }
  const size_t width = size_in_bytes(buffer.dtype());
  if (header.big_endian) {
    for (size_t at = 0; at < data.size(); at += width) std::ranges::reverse(data.subspan(at, width));
  }
  if (buffer.dtype() == boolean) {
    for (char& byte : data) byte = byte == 0 ? 0 : 1;
  }
  return buffer;
}

}  // namespace

Buffer load_npy(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  try {
    return parse(bytes);
  } catch (const Error& error) {
    fail("cannot read '{}': {}", path.string(), error.what());
  }
}

std::string to_npy(const Buffer& buffer) {
  std::string dictionary =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_in_bytes(buffer.dtype()) == 1 ? '|' : '<', type_code(buffer.dtype()),
                  fmt::join(buffer.shape(), ", "), buffer.shape().size() == 1 ? "," : "");
  const size_t prefix = magic.size() + version_bytes + length_field_bytes(1);
  dictionary.resize(round_up(prefix + dictionary.size() + 1, cache_line) - prefix, ' ');
  dictionary.back() = '\n';

  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(dictionary.size() & 0xff), static_cast<char>(dictionary.size() >> 8)};
  bytes += dictionary;
  bytes += std::string_view(static_cast<const char*>(buffer.data()), buffer.bytes());
  return bytes;
}

void save_npy(const std::filesystem::path& path, const Buffer& buffer) { write_file(path, to_npy(buffer)); }

}  // namespace weft
