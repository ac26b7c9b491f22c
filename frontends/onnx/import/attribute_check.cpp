// Compares a node's attributes with those that ONNX defines and those that its converter read.

#include "import/attribute_check.h"

#include <algorithm>
#include <array>
#include <map>

#include "reader/reader.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// The first five are in the order of `Attribute`.
enum class Kind : uint8_t { integer, real, text, integers, reals, tensor, subgraph, texts, other };
using Kinds = std::map<std::string, Kind>;

const char* describe(Kind kind) {
  constexpr std::array names = {
      "an integer",         "a number",          "text",
      "a list of integers", "a list of numbers", "a tensor",
      "a subgraph",         "a list of strings", "of another type, such as a list of tensors"};
  return names[static_cast<size_t>(kind)];
}

bool is_plain(Kind kind) { return kind < Kind::tensor; }

// An integer also serves as a number, and one of either as a list.
bool serves_as(Kind given, Kind wanted) {
  if (given == Kind::integer) return is_plain(wanted) && wanted != Kind::text;
  return given == wanted || (wanted == Kind::reals && (given == Kind::real || given == Kind::integers));
}

Kinds kinds_of(const OnnxAttributes& attributes) {
  Kinds kinds;
  for (const auto& [name, value] : attributes.plain.all()) kinds[name] = static_cast<Kind>(value.index());
  for (const auto& each : attributes.tensors) kinds[each.first] = Kind::tensor;
  for (const auto& each : attributes.graphs) kinds[each.first] = Kind::subgraph;
  for (const auto& each : attributes.texts) kinds[each.first] = Kind::texts;
  for (const std::string& name : attributes.unsupported) kinds[name] = Kind::other;
  return kinds;
}

std::optional<Kinds> defined_by_onnx(const OnnxNode& node, int64_t opset) {
  if (!node.domain.empty()) return std::nullopt;
  const OnnxNode* newest = nullptr;
  for (const OnnxNode& version :
       std::ranges::equal_range(onnx_standard().graph.nodes, node.op_type, {}, &OnnxNode::op_type)) {
    if (newest == nullptr || std::stol(version.name) <= opset) newest = &version;
  }
  return newest == nullptr ? std::nullopt : std::optional(kinds_of(newest->attributes));
}

}  // namespace

void check_attributes(const OnnxNode& node, int64_t opset, const AttributeUse& use) {
  const Kinds given = kinds_of(node.attributes);
  if (given.empty()) return;
  const std::optional<Kinds> defined = defined_by_onnx(node, opset);
  for (const auto& [name, kind] : given) {
    // ONNX leaves such names to tools, for notes of their own.
    if (name.starts_with("__")) continue;
    if (defined && defined->contains(name)) {
      const Kind wanted = defined->at(name);
      if (!serves_as(kind, wanted))
        fail("attribute '{}' must be {}, but is {}", name, describe(wanted), describe(kind));
    } else if (use.asked.contains(name)) {
      if (!is_plain(kind))
        fail("attribute '{}' must be a number, a list or text, but is {}", name, describe(kind));
    } else if (defined || is_plain(kind) || !use.saw_the_rest) {
      std::set<std::string> known = defined ? std::set<std::string>() : use.asked;
      for (const auto& each : defined.value_or(Kinds())) known.insert(each.first);
      const std::vector<std::string> names(known.begin(), known.end());
      fail("it takes no attribute '{}'{}.{} It takes {}", name,
           defined ? fmt::format(" in opset {}", opset) : "", suggestion(name, names), quoted_list(names));
    }
  }
}

}  // namespace weft
