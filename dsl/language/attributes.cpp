// Looks up an operator's parameters, and converts them to the type that is asked for.

#include "weft/dsl/attributes.h"

#include <fmt/ranges.h>

#include <optional>

#include <algorithm>
#include "weft/runtime/fail.h"

namespace weft {
namespace {

std::string describe(const Attribute& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

template <class Wanted, class Held>
std::optional<Wanted> widened(const Held& held) {
  constexpr bool is_integer = std::is_same_v<Held, int64_t>;
  constexpr bool wants_reals = std::is_same_v<Wanted, std::vector<double>>;
  if constexpr (std::is_same_v<Held, Wanted>) {
    return held;
  } else if constexpr (is_integer && std::is_same_v<Wanted, double>) {
    return static_cast<double>(held);
  } else if constexpr (std::is_same_v<std::vector<Held>, Wanted> || (is_integer && wants_reals)) {
    return Wanted{static_cast<typename Wanted::value_type>(held)};
  } else if constexpr (std::is_same_v<Held, std::vector<int64_t>> && wants_reals) {
    return Wanted(held.begin(), held.end());
  } else {
    return std::nullopt;
  }
}

template <class Wanted>
Wanted convert(const Attribute* found, const std::string& name, const Wanted& if_absent, const char* wanted) {
  if (found == nullptr) return if_absent;
  const auto value = std::visit([](const auto& held) { return widened<Wanted>(held); }, *found);
  if (value) return *value;
  const auto* text = std::get_if<std::string>(found);
  fail("attribute '{}' must be {}, not {}", name, wanted,
       text != nullptr ? "the text '" + *text + "'" : describe(*found));
}

}  // namespace

Attributes Attributes::of(std::map<std::string, Attribute> values) {
  Attributes result;
  result.values_ = std::move(values);
  return result;
}

Attributes Attributes::with(const std::string& name, Attribute value) const {
  Attributes result = *this;
  result.values_[name] = std::move(value);
  return result;
}

Attributes Attributes::watched(std::weak_ptr<std::set<std::string>> asked) const {
  Attributes result = *this;
  result.asked_ = std::move(asked);
  return result;
}

const Attribute* Attributes::find(const std::string& name) const {
  if (const auto asked = asked_.lock()) asked->insert(name);
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second;
}

const std::map<std::string, Attribute>& Attributes::all() const {
  if (const auto asked = asked_.lock()) {
    for (const auto& each : values_) asked->insert(each.first);
  }
  return values_;
}

int64_t Attributes::integer(const std::string& name, int64_t if_absent) const {
  return convert(find(name), name, if_absent, "an integer");
}

double Attributes::real(const std::string& name, double if_absent) const {
  return convert(find(name), name, if_absent, "a number");
}

std::string Attributes::text(const std::string& name, const std::string& if_absent) const {
  return convert(find(name), name, if_absent, "text");
}

std::vector<int64_t> Attributes::integers(const std::string& name,
                                          const std::vector<int64_t>& if_absent) const {
  return convert(find(name), name, if_absent, "a list of integers");
}

std::vector<double> Attributes::reals(const std::string& name, const std::vector<double>& if_absent) const {
  return convert(find(name), name, if_absent, "a list of numbers");
}

size_t Attributes::choice(const std::string& name, const std::vector<std::string>& choices) const {
  const std::string given = text(name, choices.at(0));
  const auto found = std::ranges::find(choices, given);
  if (found == choices.end()) fail("'{}' must be one of {}, not '{}'", name, quoted_list(choices), given);
  return static_cast<size_t>(found - choices.begin());
}

std::string to_string(const Attributes& attributes) {
  std::string text;
  for (const auto& [name, value] : attributes.all()) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, describe(value));
  }
  return text;
}

}  // namespace weft
