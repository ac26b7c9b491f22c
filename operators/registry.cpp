#include "weft/operators/registry.h"

#include <algorithm>

#include "weft/runtime/fail.h"

namespace weft {
namespace {

void require_known(const OperatorEntry& entry, const char* what, const std::string& name,
                   const std::vector<std::string>& choices) {
  if (std::ranges::count(choices, name) == 0) {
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

}  // namespace weft
