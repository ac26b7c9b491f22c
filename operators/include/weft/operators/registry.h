#pragma once
// Makes operators by name, from the types of their inputs and their attributes.

#include <functional>
#include <map>

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft {

/// How to make an operator that is asked for by name.
struct OperatorEntry {
  std::string name;
  std::string description;
  /// The inputs whose types must be given. The operator may have others, whose types follow from these.
  std::vector<std::string> inputs;
  std::vector<std::string> attributes;
  std::function<Operator(const std::vector<SymbolicType>& inputs, const Attributes& attributes)> make;
};

/// Operators by name. A value: adding to a copy changes no other.
class OperatorRegistry {
 public:
  /// Weft's own operators.
  static const OperatorRegistry& builtin();

  /// Replaces any entry of the same name.
  [[nodiscard]] OperatorRegistry with(OperatorEntry entry) const;

  [[nodiscard]] const std::map<std::string, OperatorEntry>& entries() const { return entries_; }
  /// Refuses an unknown name, with the choices.
  [[nodiscard]] const OperatorEntry& at(const std::string& name) const;

  /// Refuses an unknown or missing input and an unknown attribute, with the choices.
  [[nodiscard]] Operator make(const std::string& name, const std::map<std::string, SymbolicType>& inputs,
                              const Attributes& attributes = {}) const;

 private:
  std::map<std::string, OperatorEntry> entries_;
};

/// Whether Weft's library gives operators this kind.
bool is_library_kind(const std::string& kind);

/// False for an operator that a user gave one of the library's kinds, but another definition.
bool is_true_to_its_kind(const Operator& op);

}  // namespace weft
