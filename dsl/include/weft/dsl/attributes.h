#pragma once
// Named numbers, texts and lists that parameterize an operator.

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace weft {

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;

/// The named parameters that an operator was made with.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<std::pair<const std::string, Attribute>> values) : values_(values) {}
  static Attributes of(std::map<std::string, Attribute> values);

  [[nodiscard]] Attributes with(const std::string& name, Attribute value) const;
  /// A copy that adds to `asked` each name that it is asked about, for as long as that set lives.
  [[nodiscard]] Attributes watched(std::weak_ptr<std::set<std::string>> asked) const;

  /// Null if it is absent.
  [[nodiscard]] const Attribute* find(const std::string& name) const;
  [[nodiscard]] bool has(const std::string& name) const { return find(name) != nullptr; }
  [[nodiscard]] const std::map<std::string, Attribute>& all() const;

  // An integer also serves as a real, and one number as a list of one. Any other type is refused.
  [[nodiscard]] int64_t integer(const std::string& name, int64_t if_absent) const;
  [[nodiscard]] double real(const std::string& name, double if_absent) const;
  [[nodiscard]] std::string text(const std::string& name, const std::string& if_absent) const;
  [[nodiscard]] std::vector<int64_t> integers(const std::string& name,
                                              const std::vector<int64_t>& if_absent = {}) const;
  [[nodiscard]] std::vector<double> reals(const std::string& name,
                                          const std::vector<double>& if_absent = {}) const;
  /// The position of a text among `choices`, of which the first is the default. Refuses any other text.
  [[nodiscard]] size_t choice(const std::string& name, const std::vector<std::string>& choices) const;

  bool operator==(const Attributes& other) const { return values_ == other.values_; }

 private:
  std::map<std::string, Attribute> values_;
  std::weak_ptr<std::set<std::string>> asked_;
};

/// `groups=1 strides=[2, 2]`
std::string to_string(const Attributes& attributes);

}  // namespace weft
