// Counts the nodes that a model would inline to, and gathers its unsupported operators.

#include "import/survey.h"

#include <algorithm>
#include <ranges>

#include "import/importer.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// Visits each function once, so a few that would inline to billions of nodes cost only their own size.
class Survey {
 public:
  Survey(const OnnxDefinition& definition, const OnnxConverters& converters)
      : definition_(definition), converters_(converters) {}

  size_t inlined_nodes(const OnnxGraph& graph, size_t depth) {
    if (depth > max_nesting) fail("functions and subgraphs nest more than {} deep", max_nesting);
    size_t count = 0;
    for (const OnnxNode& node : graph.nodes) {
      if (std::max(node.inputs.size(), node.outputs.size()) > max_operands) {
        fail("node '{}' ({}) has {} inputs and {} outputs, and the limit is {} of each", node.name,
             node.op_type, node.inputs.size(), node.outputs.size(), max_operands);
      }
      count += 1 + called_nodes(node, depth);
      for (const auto& subgraph : node.attributes.graphs) count += inlined_nodes(*subgraph.second, depth + 1);
      if (count > max_nodes) fail("the model has more than {} nodes once inlined", max_nodes);
    }
    return count;
  }

  void refuse_unsupported() const {
    std::string list;
    for (const auto& [name, count] : unsupported_) {
      list += fmt::format("{}{} ({} node{})", list.empty() ? "" : ", ", name, count, count == 1 ? "" : "s");
    }
    if (!list.empty()) fail("these operators are not supported: {}. A plugin can add them.{}", list, hint_);
  }

 private:
  void look_in_other_domains(const std::string& op_type) {
    for (const auto& [domain, name] : converters_.all() | std::views::keys) {
      if (name == op_type && !domain.empty())
        hint_ = fmt::format(" There is a converter for {} in the domain '{}'.", name, domain);
    }
  }

  size_t called_nodes(const OnnxNode& node, size_t depth) {
    if (converters_.all().contains({node.domain, node.op_type})) return 0;
    const OnnxFunction* function = find_function(definition_, node);
    if (function == nullptr) {
      ++unsupported_[node.domain.empty() ? node.op_type : node.domain + "." + node.op_type];
      look_in_other_domains(node.op_type);
      return 0;
    }
    const auto [known, is_new] = sizes_.try_emplace(function);
    if (is_new) {
      known->second = inlined_nodes(function->body, depth + 1);
      // A default that is a subgraph is converted where the function uses it.
      for (const auto& subgraph : function->defaults.graphs)
        *known->second += inlined_nodes(*subgraph.second, depth + 1);
    }
    if (!known->second) fail("the function '{}' calls itself", function->name);
    return *known->second;
  }

  const OnnxDefinition& definition_;
  const OnnxConverters& converters_;
  std::map<const OnnxFunction*, std::optional<size_t>> sizes_;  // Nothing while it is being visited.
  std::map<std::string, size_t> unsupported_;
  std::string hint_;
};

}  // namespace

void survey(const OnnxDefinition& definition, const OnnxConverters& converters) {
  Survey whole(definition, converters);
  whole.inlined_nodes(definition.graph, 0);
  whole.refuse_unsupported();
}

}  // namespace weft
