#pragma once
// Lets one definition of a benchmark's operator have constant sizes, or named ones.

#include "weft/schedules/registration.h"

namespace weft::bench {

/// Gives `value`, or a size of that name which is likely to have it.
using Sizes = std::function<Dim(const std::string& name, int value)>;

/// Registers operators that take the attribute "named".
inline bool register_with_sizes(const std::map<std::string, Operator (*)(const Sizes&)>& definitions) {
  for (const auto& [name, define] : definitions) {
    registration::add({name,
                       "",
                       {},
                       {"named"},
                       [define = define](const std::vector<SymbolicType>&, const Attributes& given) {
                         return define([&](const std::string& size, int value) {
                           return given.integer("named", 0) != 0 ? Dim(size, {.likely = value}) : Dim(value);
                         });
                       }});
  }
  return true;
}

}  // namespace weft::bench
