// Gives operators with named sizes what their inputs say of those: constants, which are equal, and
// likely values.

#include <algorithm>

#include "passes/passes.h"
#include "weft/dsl/compose.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"

namespace weft {

Graph infer_shapes(const Graph& graph, const PassContext& /*context*/) {
  return rewrite(graph, [](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    ir::Substitution known;
    for (size_t i = 0; i < node->sizes.size(); ++i) {
      const std::vector<Dim>& sizes = node->op->size_dims();
      const auto is_equal = [&](const Expr& other) { return ir::same(other, node->sizes[i]); };
      const size_t first = std::ranges::find_if(node->sizes, is_equal) - node->sizes.begin();
      if (node->sizes[i].as_integer()) {
        known.emplace(sizes[i], node->sizes[i]);
      } else if (first != i) {
        known.emplace(sizes[i], ir::substitute(sizes[first], known));
      } else if (SizeTraits traits = sizes[i]->traits; traits.likely == 0) {
        const int64_t likely = likely_extent(named(node->sizes[i]));
        traits.likely = static_cast<int32_t>(likely);
        if (likely >= traits.least && likely <= traits.most && likely % traits.divisor == 0)
          known.emplace(sizes[i], Dim(sizes[i]->name, traits));
      }
    }
    if (known.empty()) return std::nullopt;
    return call(with_sizes(*node->op, known), node->inputs, node->name);
  });
}

}  // namespace weft
