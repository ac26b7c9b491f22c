#pragma once
// Large constants that one call packs and others look rows up in, as a tied embedding.

#include <functional>
#include <map>

#include "weft/graph/graph.h"
#include "weft/schedules/recipe.h"

namespace weft {

class PackedTables {
 public:
  /// Notes those that `node` packs. `plan` gives its plan, and is called only if it may have one.
  void add_those_of(const NodePtr& node, const Graph& graph, const std::function<const Plan&()>& plan);

  using Pack = std::function<Value(const Operator& packer, const Value& table)>;
  /// If `node` takes a few elements from such a table, it gets them from the packed copy, so the table can
  /// go.
  [[nodiscard]] NodePtr redirected(const NodePtr& node, const Pack& pack) const;

 private:
  struct Layout {
    Operator packer, unpacker;
  };
  std::map<Value, Layout> tables_;
};

}  // namespace weft
