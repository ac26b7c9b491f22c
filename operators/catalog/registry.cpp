// Makes operators by name, and checks that one with a library kind has the library's definition.

#include "weft/operators/registry.h"

#include <algorithm>
#include <set>

#include "weft/dsl/compose.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

void require_known(const OperatorEntry& entry, const char* what, const std::string& name,
                   const std::vector<std::string>& choices) {
  if (!contains(choices, name)) {
    fail("operator '{}' takes no {} '{}'; it takes {}.{}", entry.name, what, name, quoted_list(choices),
         suggestion(name, choices));
  }
}

}  // namespace

OperatorRegistry OperatorRegistry::with(OperatorEntry entry) const {
  OperatorRegistry result = *this;
  const std::string name = entry.name;
  result.entries_.insert_or_assign(name, std::move(entry));
  return result;
}

const OperatorEntry& OperatorRegistry::at(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found != entries_.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& entry : entries_) names.push_back(entry.first);
  fail("there is no operator '{}'.{} If it is a plugin's, load that. The operators are {}.", name,
       suggestion(name, names), quoted_list(names));
}

Operator OperatorRegistry::make(const std::string& name, const std::map<std::string, SymbolicType>& inputs,
                                const Attributes& attributes) const {
  const OperatorEntry& entry = at(name);
  for (const auto& given : inputs) require_known(entry, "input", given.first, entry.inputs);
  for (const auto& given : attributes.all()) require_known(entry, "attribute", given.first, entry.attributes);
  std::vector<SymbolicType> types;
  for (const std::string& wanted : entry.inputs) {
    const auto found = inputs.find(wanted);
    if (found == inputs.end()) {
      fail("operator '{}' needs the shapes of {}, but '{}' has none", name, quoted_list(entry.inputs),
           wanted);
    }
    types.push_back(found->second);
  }
  return entry.make(types, attributes);
}

bool is_library_kind(const std::string& kind) {
  // These arise only inside graphs, so nobody can ask for them by name.
  static const std::set<std::string> unlisted = {"append",  "block_dequantize",   "block_rows", "cast",
                                                 "dropout", "expanded_depthwise", "shape_of",   "square"};
  return OperatorRegistry::builtin().entries().contains(kind) || unlisted.contains(kind);
}

bool is_true_to_its_kind(const Operator& op) {
  if (!is_users(op.kind_where()) || !is_library_kind(op.kind())) return true;
  try {
    const OperatorEntry& entry = OperatorRegistry::builtin().at(op.kind());
    std::map<std::string, SymbolicType> types;
    for (size_t i = 0; i < std::min(entry.inputs.size(), op.inputs().size()); ++i)
      types.emplace(entry.inputs[i], SymbolicType(op.inputs()[i].dtype(), op.inputs()[i].shape()));
    const Operator ours = OperatorRegistry::builtin().make(op.kind(), types, op.attributes());
    // The attributes must match too, since passes read them. Passes treat an absent one as 0.
    const auto is_given = [&](const auto& each) {
      const auto& [name, value] = each;
      return op.attributes().has(name) ? op.attributes().all().at(name) == value
                                       : value == Attribute(int64_t{0});
    };
    return have_one_definition(op, ours) && std::ranges::all_of(ours.attributes().all(), is_given);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace weft
