// Converts attributes to the parameters of a registered operator's function.

#include "weft/schedules/registration.h"

#include <algorithm>
#include <limits>

#include "weft/runtime/fail.h"

namespace weft::registration {
namespace {

const Attribute& value_of(const Attributes& given, const std::string& name) {
  if (!given.has(name)) fail("the parameter '{0}' needs a value, as in {0}=VALUE", name);
  return given.all().at(name);
}

}  // namespace

Dim size(const Attributes& given, const std::string& name) {
  if (!given.has(name)) return name;
  if (const auto* other_name = std::get_if<std::string>(&value_of(given, name))) return *other_name;
  const int64_t extent = integer(given, name, i32);
  if (extent < 0) fail("the size '{}' cannot be {}", name, extent);
  return {extent, {}};
}

int64_t integer(const Attributes& given, const std::string& name, DType type) {
  const auto* word = std::get_if<std::string>(&value_of(given, name));
  if (type == boolean && word != nullptr && (*word == "true" || *word == "false"))
    return *word == "true" ? 1 : 0;
  const int64_t value = given.integer(name, 0);
  const bool fits = visit_dtype(type, [&]<class T>(T) {
    return static_cast<int64_t>(static_cast<T>(value)) == value && (value >= 0 || std::is_signed_v<T>);
  });
  if (!fits) fail("the parameter '{}' is {}, which cannot hold {}", name, to_string(type), value);
  return value;
}

double real(const Attributes& given, const std::string& name) {
  value_of(given, name);
  return given.real(name, 0);
}

std::string text(const Attributes& given, const std::string& name) {
  value_of(given, name);
  return given.text(name, "");
}

DType dtype(const Attributes& given, const std::string& name) {
  const std::string wanted = text(given, name);
  std::vector<std::string> names;
  for (const DType type : all_dtypes) {
    if (to_string(type) == wanted) return type;
    names.push_back(to_string(type));
  }
  fail("the parameter '{}' must be one of {}, not '{}'", name, quoted_list(names), wanted);
}

}  // namespace weft::registration
