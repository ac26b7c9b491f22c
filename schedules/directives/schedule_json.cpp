// Writes a schedule as JSON, and reads one back.

#include <tuple>
#include <utility>

#include "directives/json_limits.h"
#include "directives/table.h"
#include "weft/runtime/contains.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr const char* format_name = "weft-schedule";
constexpr int format_version = 1;

// A factor for `vectorize` or `unroll` stands for a split as well.
std::vector<Directive> read_directives(const Json& entry) {
  if (!entry.is_object()) fail("it must be an object");
  for (const auto& [key, value] : entry.items()) {
    const std::vector<std::string> keys = {"directive", "stage", "names", "numbers"};
    if (!contains(keys, key)) fail("the key '{}' is unknown; the keys are {}", key, quoted_list(keys));
  }
  Directive directive{.name = entry.at("directive"),
                      .stage = entry.at("directive") == "otherwise" ? Json("") : entry.at("stage"),
                      .names = entry.value("names", std::vector<std::string>())};
  for (const Json& number : entry.value("numbers", Json::array_t()))
    directive.numbers.push_back(to_int(number));
  if (directive.names.size() == 1 && directive.numbers.size() == 1) {
    const auto& [stage, loop, factor] = std::tie(directive.stage, directive.names[0], directive.numbers[0]);
    if (directive.name == "vectorize") return Schedule().vectorize(stage, loop, factor, {}).directives();
    if (directive.name == "unroll") return Schedule().unroll(stage, loop, factor, {}).directives();
  }
  form_of(directive);
  return {directive};
}

// Drops the library's "[json.exception...] " prefix.
std::string_view reason(const Json::exception& error) {
  const std::string_view text = error.what();
  return text.substr(text.find("] ") + 2);
}

}  // namespace

std::string Schedule::to_json() const {
  std::string lines;
  for (const Directive& directive : directives_) {
    if (directive.intrinsic) refuse(directive, "JSON holds only the built-in intrinsics");
    nlohmann::ordered_json entry = {{"directive", directive.name}};
    if (directive.name != "otherwise") entry["stage"] = directive.stage;
    if (!directive.names.empty()) entry["names"] = directive.names;
    if (!directive.numbers.empty()) entry["numbers"] = directive.numbers;
    try {
      lines += (lines.empty() ? "\n  " : ",\n  ") + entry.dump();
    } catch (const Json::exception&) {
      refuse(directive, "JSON holds only names that are UTF-8");
    }
  }
  return fmt::format("{{\"format\": \"{}\", \"version\": {}, \"directives\": [{}\n]}}\n", format_name,
                     format_version, lines);
}

Schedule Schedule::from_json(std::string_view json) {
  std::string place = "the schedule";
  try {
    if (json.find('\0') != std::string_view::npos) fail("it is not UTF-8 text; save it as that");
    const Json document = Json::parse(json, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    refuse_deep_nesting(document);
    if (!document.is_object() || document.value("format", "") != format_name) {
      fail("it lacks \"format\": \"{}\"", format_name);
    }
    if (const Json& version = document.at("version");
        !version.is_number_integer() || version != format_version) {
      fail("it has version {}, and this release reads version {}",
           version.is_primitive() ? version.dump() : version.type_name(), format_version);
    }
    if (!document.at("directives").is_array()) fail("\"directives\" must be a list");
    Schedule schedule;
    for (size_t number = 0; const Json& entry : document.at("directives")) {
      place = fmt::format("directive {} of the schedule", ++number);
      std::ranges::copy(read_directives(entry), std::back_inserter(schedule.directives_));
    }
    return schedule;
  } catch (const Json::exception& error) {
    fail("cannot read {}: {}", place, reason(error));
  } catch (const Error& error) {
    fail("cannot read {}: {}", place, error.what());
  }
}

}  // namespace weft
