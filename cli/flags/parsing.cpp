// Reads shapes, types and attributes from the text of flags.

#include "flags/parsing.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace weft::cli {
namespace {

template <class Number>
std::optional<std::vector<Number>> numbers(const std::string& text, std::string_view separators) {
  std::vector<Number> values;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    while (next != end && *next == ' ') ++next;
    const std::from_chars_result read = std::from_chars(next, end, values.emplace_back());
    if (read.ec != std::errc()) return std::nullopt;
    next = read.ptr;
    if (next == end) return values;
    if (separators.find(*next) == std::string_view::npos) return std::nullopt;
  }
}

DType parse_dtype(const std::string& text) {
  std::string choices;
  for (const DType type : all_dtypes) {
    if (to_string(type) == text) return type;
    choices += " " + to_string(type);
  }
  throw UsageError(fmt::format("--shape: '{}' is not one of the types{}", text, choices));
}

}  // namespace

Shape parse_shape(const std::string& flag, const std::string& text) {
  const std::optional<Shape> shape = text.empty() ? Shape() : numbers<int64_t>(text, "xX,");
  if (!shape || std::ranges::any_of(*shape, [](int64_t extent) { return extent < 0; })) {
    throw UsageError(fmt::format("{}: '{}' is not a shape such as 1x128", flag, text));
  }
  return *shape;
}

std::map<std::string, TensorType> parse_shapes(const std::vector<std::string>& texts) {
  std::map<std::string, TensorType> types;
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos)
      throw UsageError(fmt::format("--shape takes INPUT=1x128, not '{}'", text));
    const std::string rest = text.substr(equals + 1);
    const size_t colon = rest.find(':');
    const TensorType type = {colon == std::string::npos ? f32 : parse_dtype(rest.substr(colon + 1)),
                             parse_shape("--shape", rest.substr(0, colon))};
    if (!types.emplace(text.substr(0, equals), type).second) {
      throw UsageError(fmt::format("--shape is given twice for '{}'", text.substr(0, equals)));
    }
  }
  return types;
}

std::map<std::string, SymbolicType> parse_symbolic_shapes(const std::vector<std::string>& texts) {
  // Each name is set aside, and the rest is parsed with a 1 in its place.
  std::map<std::pair<std::string, size_t>, std::string> names;
  std::vector<std::string> numeric = texts;
  for (std::string& text : numeric) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos) continue;
    const std::string shape = text.substr(equals + 1, text.find(':', equals) - equals - 1);
    if (shape.find(',') == std::string::npos && shape.find_first_of("xX") != std::string::npos &&
        std::ranges::any_of(shape,
                            [](unsigned char c) { return c != 'x' && c != 'X' && std::isalpha(c) != 0; })) {
      throw UsageError(fmt::format(
          "--shape: '{0}' could be one named size or several. Put a comma after each: 'rows,8' or '{0},'",
          shape));
    }
    if (shape.ends_with(',')) text.erase(equals + shape.size(), 1);
    for (size_t at = equals + 1, axis = 0; at < text.size() && text[at - 1] != ':'; ++axis) {
      const size_t length = std::min(text.find_first_of(",:", at), text.size()) - at;
      const bool is_name = length > 0 && std::isalpha(static_cast<unsigned char>(text[at])) != 0;
      if (is_name) {
        names[{text.substr(0, equals), axis}] = text.substr(at, length);
        text.replace(at, length, "1");
      }
      at += (is_name ? 1 : length) + 1;
    }
  }
  std::map<std::string, SymbolicType> types;
  for (const auto& [input, type] : parse_shapes(numeric)) types.emplace(input, type);
  for (const auto& [place, name] : names) types.at(place.first).shape.at(place.second) = Dim(name);
  return types;
}

std::map<std::string, int64_t> parse_sizes(const std::vector<std::string>& texts) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');
    const auto value =
        equals == std::string::npos ? std::nullopt : numbers<int32_t>(text.substr(equals + 1), "");
    if (!value || value->front() < 1)
      throw UsageError(
          fmt::format("--size takes a name and a positive number, as in rows=128, not '{}'", text));
    if (!sizes.emplace(text.substr(0, equals), value->front()).second)
      throw UsageError(fmt::format("--size is given twice for '{}'", text.substr(0, equals)));
  }
  return sizes;
}

Attributes parse_attributes(const std::vector<std::string>& texts) {
  Attributes attributes;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) throw UsageError(fmt::format("--attr takes KEY=VALUE, not '{}'", text));
    const std::string rest = text.substr(equals + 1);
    Attribute value = rest;
    if (const auto integers = numbers<int64_t>(rest, "x,")) {
      value = integers->size() == 1 ? Attribute(integers->front()) : Attribute(*integers);
    } else if (const auto reals = numbers<double>(rest, ",")) {
      value = reals->size() == 1 ? Attribute(reals->front()) : Attribute(*reals);
    }
    if (attributes.has(text.substr(0, equals)))
      throw UsageError(fmt::format("--attr is given twice for '{}'", text.substr(0, equals)));
    attributes = attributes.with(text.substr(0, equals), value);
  }
  return attributes;
}

}  // namespace weft::cli
