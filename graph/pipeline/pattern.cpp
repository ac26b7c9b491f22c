// Matches patterns against a graph, with backtracking.

#include "weft/graph/rewrite.h"
#include "weft/runtime/fail.h"

namespace weft {

using Rest = const std::function<bool()>&;

struct Pattern::Search {
  const IsShared& is_shared;
  std::map<std::string, Value> values;
};

const Value& Match::operator[](const std::string& name) const {
  const auto found = values_.find(name);
  if (found != values_.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& each : values_) names.push_back(each.first);
  fail("the match has no part named '{}'; it has {}", name, quoted_list(names));
}

Pattern Pattern::any(const std::string& name) {
  return Pattern([](const Value&, Search&, Rest rest) { return rest(); }).named(name);
}

Pattern Pattern::constant(const std::string& name) {
  return any(name).where([](const Value& value) { return value.node()->known_at_load; });
}

Pattern Pattern::call(std::string kind, std::vector<Pattern> inputs) {
  return Pattern(
      [kind = std::move(kind), inputs = std::move(inputs)](const Value& value, Search& search, Rest rest) {
        const Node& node = *value.node();
        if (!node.is(kind) || node.inputs.size() != inputs.size()) return false;
        const std::function<bool(size_t)> from = [&](size_t i) {
          return i == inputs.size() ? rest()
                                    : inputs[i].matcher_(node.inputs[i], search, [&] { return from(i + 1); });
        };
        return from(0);
      });
}

Pattern Pattern::commuted(const std::string& kind, const Pattern& a, const Pattern& b) {
  return call(kind, {a, b}) | call(kind, {b, a});
}

Pattern Pattern::named(std::string name) const {
  return Pattern([inner = matcher_, name = std::move(name)](const Value& value, Search& search, Rest rest) {
    const auto [bound, is_new] = search.values.emplace(name, value);
    if (bound->second == value && inner(value, search, rest)) return true;
    if (is_new) search.values.erase(name);
    return false;
  });
}

Pattern Pattern::where(std::function<bool(const Value&)> test) const {
  return Pattern([inner = matcher_, test = std::move(test)](const Value& value, Search& search, Rest rest) {
    return inner(value, search, [&] { return test(value) && rest(); });
  });
}

Pattern Pattern::unshared() const {
  return Pattern([inner = matcher_](const Value& value, Search& search, Rest rest) {
    return !search.is_shared(value) && inner(value, search, rest);
  });
}

Pattern Pattern::operator|(const Pattern& other) const {
  return Pattern([first = matcher_, second = other.matcher_](const Value& value, Search& search, Rest rest) {
    return first(value, search, rest) || second(value, search, rest);
  });
}

std::optional<Match> Pattern::match(const Value& value, const IsShared& is_shared) const {
  Search search{is_shared, {}};
  if (!matcher_(value, search, [] { return true; })) return std::nullopt;
  Match found;
  found.root_ = value;
  found.values_ = std::move(search.values);
  return found;
}

}  // namespace weft
