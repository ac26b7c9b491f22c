#pragma once
// How passes, Weft's and yours, make one graph from another.

#include <functional>
#include <map>

#include "weft/graph/graph.h"

namespace weft {

/// Whether anything but one node reads a value of the graph that is being made.
using IsShared = std::function<bool(const Value&)>;

/// Gives the values that take the place of a node's results, or nothing to keep the node.
using NodeRule = std::function<std::optional<Values>(const NodePtr& node, const IsShared& is_shared)>;

/// Shows each node to `rule` once, in order, with its inputs already rewritten. Refuses a replacement of
/// another type or shape.
[[nodiscard]] Graph rewrite(const Graph& graph, const NodeRule& rule);

/// The values that a pattern's named parts matched.
class Match {
 public:
  /// Refuses a name that the pattern lacks.
  const Value& operator[](const std::string& name) const;
  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  /// What the whole pattern matched.
  [[nodiscard]] const Value& root() const { return root_; }

 private:
  friend class Pattern;
  Value root_;
  std::map<std::string, Value> values_;
};

/// A shape of graph to look for. Parts of one name must match one value.
class Pattern {
 public:
  static Pattern any(const std::string& name);
  /// A value that is known at load.
  static Pattern constant(const std::string& name);
  /// A call of an operator of this kind whose inputs match, in order.
  static Pattern call(std::string kind, std::vector<Pattern> inputs);
  /// The same, with two inputs in either order.
  static Pattern commuted(const std::string& kind, const Pattern& a, const Pattern& b);

  [[nodiscard]] Pattern named(std::string name) const;
  [[nodiscard]] Pattern where(std::function<bool(const Value&)> test) const;
  /// Only if nothing else reads the value, so that replacing the match leaves no work done twice.
  [[nodiscard]] Pattern unshared() const;
  /// This, or else `other`.
  [[nodiscard]] Pattern operator|(const Pattern& other) const;

  [[nodiscard]] std::optional<Match> match(const Value& value, const IsShared& is_shared) const;

 private:
  struct Search;
  // Calls `rest` for each way to match, until that accepts one.
  using Matcher = std::function<bool(const Value&, Search&, const std::function<bool()>& rest)>;
  explicit Pattern(Matcher matcher) : matcher_(std::move(matcher)) {}

  Matcher matcher_;
};

struct Rewrite {
  Pattern pattern;
  /// Gives nothing to leave a match alone.
  std::function<std::optional<Value>(const Match&)> replace;
};

/// Replaces each node of one result by the first of `rewrites` that applies to it.
[[nodiscard]] Graph rewrite(const Graph& graph, const std::vector<Rewrite>& rewrites);

}  // namespace weft
