#pragma once
// Names that both Halide and C++ accept.

#include <algorithm>
#include <cctype>
#include <set>
#include <string>

namespace weft::bridge {

class Names {
 public:
  /// An identifier like `hint` that has not been given out before.
  std::string fresh(std::string hint) {
    std::ranges::replace_if(hint, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    if (hint.empty() || std::isalpha(static_cast<unsigned char>(hint[0])) == 0) hint.insert(0, "v");
    std::string name = hint;
    for (int count = 2; !taken_.insert(name).second; ++count) name = hint + "_" + std::to_string(count);
    return name;
  }

 private:
  std::set<std::string> taken_;
};

}  // namespace weft::bridge
