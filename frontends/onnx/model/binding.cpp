// Matches arguments to a model's inputs, fills in open sizes and converts element types.

#include "model/binding.h"

#include <algorithm>
#include <limits>

#include "weft/runtime/fail.h"

namespace weft {
namespace {

using Input = OnnxModel::Input;

bool is_needed(const Input& input) { return input.is_read && !input.has_default; }

// Old exporters declare every weight as an input too, and those would bury the real ones.
std::string wants(const ModelInputs& inputs) {
  constexpr ptrdiff_t most_optional_listed = 8;
  const ptrdiff_t optional = std::ranges::count_if(inputs, &Input::has_default);
  std::string text;
  for (const Input& input : inputs) {
    if (input.has_default && optional > most_optional_listed) continue;
    text += (text.empty() ? "" : ", ") + to_string(input.type) + (is_needed(input) ? "" : " (optional)");
  }
  return fmt::format("The model takes {}.", text.empty() ? "no input" : text);
}

const Input& input_named(const ModelInputs& inputs, const std::string& name) {
  for (const Input& input : inputs) {
    if (input.type.name == name) return input;
  }
  std::vector<std::string> names;
  for (const Input& input : inputs) names.push_back(input.type.name);
  fail("there is no input '{}'.{} {}", name, suggestion(name, names), wants(inputs));
}

bool fits(const OnnxType& type, const Shape& shape) {
  return !type.shape ||
         std::ranges::equal(*type.shape, shape, [](const OnnxExtent& declared, int64_t extent) {
           return std::holds_alternative<std::string>(declared) || std::get<int64_t>(declared) == extent;
         });
}

const char* shape_hint(const OnnxType& type, const Shape& shape) {
  if (shape.size() == 4 && fits(type, {shape[0], shape[3], shape[1], shape[2]})) {
    return " It looks like NHWC where NCHW is wanted: transpose it by (0, 3, 1, 2).";
  }
  if (shape.size() == 4 && fits(type, {shape[0], shape[2], shape[3], shape[1]})) {
    return " It looks like NCHW where NHWC is wanted: transpose it by (0, 2, 3, 1).";
  }
  Shape batched = shape;
  batched.insert(batched.begin(), 1);
  return fits(type, batched) ? " It looks as if the batch axis is missing." : "";
}

// A long double holds every value of every type exactly.
Buffer converted(const Argument& argument, DType dtype) {
  std::vector<long double> numbers;
  visit_dtype(argument.type.dtype, [&]<class T>(T) {
    const std::span<T> values = argument.value->values<T>();
    numbers.assign(values.begin(), values.end());
  });
  Buffer result(dtype, argument.type.shape);
  visit_dtype(dtype, [&]<class T>(T) {
    std::ranges::transform(numbers, result.values<T>().begin(), [&](long double number) {
      if (std::is_integral_v<T> &&
          (number < std::numeric_limits<T>::lowest() || number > std::numeric_limits<T>::max())) {
        fail("input '{}' holds {:.0f}, which does not fit the {} that the model takes", argument.name, number,
             to_string(dtype));
      }
      return static_cast<T>(number);
    });
  });
  return result;
}

void tell(const Warn& warn, const std::string& note) {
  if (warn) warn(note);
}

}  // namespace

NamedArguments named_arguments(const ModelInputs& inputs, std::vector<Argument> arguments) {
  NamedArguments named;
  std::vector<Argument> unnamed;
  for (Argument& argument : arguments) {
    if (argument.name.empty()) {
      unnamed.push_back(std::move(argument));
    } else if (!named.emplace(input_named(inputs, argument.name).type.name, argument).second) {
      fail("input '{}' is given twice", argument.name);
    }
  }

  // Unnamed arguments go to the inputs in order. An optional input gets one only if there are some to spare,
  // and unread inputs have the first claim on those, before inputs with a default.
  const auto is_open = [&](const Input& input) { return !named.contains(input.type.name); };
  const auto open_count = [&](const auto& test) {
    return std::ranges::count_if(inputs, [&](const Input& input) { return is_open(input) && test(input); });
  };
  ptrdiff_t spare_for_unread = std::ssize(unnamed) - open_count(is_needed);
  ptrdiff_t spare_for_defaults =
      std::ssize(unnamed) - open_count([](const Input& input) { return !input.has_default; });
  auto next = unnamed.begin();
  for (const Input& input : inputs) {
    if (next == unnamed.end() || !is_open(input)) continue;
    if (!is_needed(input) && (input.has_default ? spare_for_defaults : spare_for_unread)-- <= 0) continue;
    next->name = input.type.name;
    named.emplace(input.type.name, *next++);
  }
  if (next != unnamed.end()) fail("{} inputs are too many. {}", arguments.size(), wants(inputs));
  return named;
}

NamedArguments with_shapes(const ModelInputs& inputs, NamedArguments arguments,
                           const std::map<std::string, Shape>& shapes, const Warn& warn) {
  std::map<std::string, int64_t> sizes;
  for (const auto& [name, shape] : shapes) {
    const TensorType type = {input_named(inputs, name).type.dtype.value_or(f32), shape};
    const Shape& given = arguments.try_emplace(name, name, type).first->second.type.shape;
    if (given != shape)
      fail("input '{}' is given the shape {}, but data of {}", name, to_string(shape), to_string(given));
  }
  for (const auto& [name, argument] : arguments) {
    const OnnxType& type = input_named(inputs, name).type;
    for (size_t i = 0; type.shape && i < std::min(type.shape->size(), argument.type.shape.size()); ++i) {
      const auto* size = std::get_if<std::string>(&(*type.shape)[i]);
      if (size != nullptr && !size->empty()) sizes.emplace(*size, argument.type.shape[i]);
    }
  }
  for (const Input& input : inputs) {
    const OnnxType& type = input.type;
    if (!is_needed(input) || arguments.contains(type.name)) continue;
    if (!type.shape) fail("input '{}' declares no shape, so it must be given one", type.name);
    Shape shape;
    bool guessed = false;
    for (const OnnxExtent& extent : *type.shape) {
      const auto* size = std::get_if<std::string>(&extent);
      if (size == nullptr) {
        shape.push_back(std::get<int64_t>(extent));
      } else if (sizes.contains(*size)) {
        shape.push_back(sizes.at(*size));
      } else {
        shape.push_back(1);
        guessed = true;
      }
    }
    if (guessed) tell(warn, fmt::format("taking {} as {}", to_string(type), to_string(shape)));
    arguments.try_emplace(type.name, type.name, TensorType{type.dtype.value_or(f32), shape});
  }
  return arguments;
}

std::vector<Argument> bind_arguments(const ModelInputs& inputs, const NamedArguments& arguments,
                                     const Warn& warn) {
  std::vector<Argument> bound;
  for (const Input& input : inputs) {
    const OnnxType& type = input.type;
    const auto found = arguments.find(type.name);
    if (found == arguments.end()) {
      if (is_needed(input)) fail("input '{}' is missing. {}", type.name, wants(inputs));
      continue;
    }
    if (!input.is_read) {
      tell(warn, fmt::format("the model never reads input '{}'", type.name));
      continue;
    }
    const Argument& given = found->second;
    const DType from = given.type.dtype;
    // The model computes in f32, so floats that are given for half precision need not be rounded.
    const bool stays_wide = is_half(type.dtype.value_or(f32)) && (from == f32 || from == f64);
    const DType to = stays_wide ? f32 : type.dtype.value_or(from);
    const bool converts =
        given.value && ((is_float(from) && is_float(to)) || (is_integer(from) && is_integer(to)));
    const bool shape_fits = fits(type, given.type.shape);
    if (!shape_fits || (from != to && !converts)) {
      fail("input '{}' is {}. {}{}", type.name, to_string(given.type), wants(inputs),
           shape_fits ? "" : shape_hint(type, given.type.shape));
    }
    bound.push_back(from == to ? given : Argument(type.name, converted(given, to)));
    if (from != to)
      tell(warn,
           fmt::format("converted input '{}' from {} to {}", type.name, to_string(from), to_string(to)));
  }
  return bound;
}

}  // namespace weft
