// Lists the convolutions and products of a quantized network that stayed in floats.

#include <fmt/format.h>

#include <set>

#include "show/quoting.h"
#include "weft/graph/bodies.h"
#include "weft/graph/precision.h"

namespace weft {

std::string precision_note(const Graph& graph) {
  static const std::set<std::string> products = {"conv2d", "conv_nd",        "conv_transpose", "dense",
                                                 "matmul", "integer_conv2d", "integer_dense",  "einsum"};
  bool is_quantized = false;
  int count = 0;
  int in_integers = 0;
  std::string in_floats;
  for (const NodePtr& node : nodes_with_bodies(graph)) {
    if (!node->op) continue;
    const std::string& kind = node->fusion ? node->fusion->anchor.kind() : node->op->kind();
    is_quantized |= kind.starts_with("integer_") || node->op->name().find("quantize") != std::string::npos;
    if (node->known_at_load || !products.contains(kind)) continue;
    ++count;
    if (is_float(node->inputs[0].dtype())) {
      in_floats += fmt::format("# In floats: {} \"{}\"\n", kind, one_line(node->name));
    } else {
      ++in_integers;
    }
  }
  if (!is_quantized || count == 0) return "";
  return fmt::format("# {} of {} convolutions and matrix products run in integers.\n{}", in_integers, count,
                     in_floats);
}

}  // namespace weft
