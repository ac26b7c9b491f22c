// Guesses the values of named sizes, states their traits, and solves extents for them.

#include "weft/dsl/sizes.h"

#include <algorithm>

#include "analysis/polynomial.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

int64_t likely_value(const SizeTraits& traits) {
  constexpr int32_t usual = 256;
  if (traits.likely != 0) return traits.likely;
  const int64_t wanted = std::clamp(usual, traits.least, traits.most);
  const int64_t below = wanted / traits.divisor * traits.divisor;
  const int64_t above = below + traits.divisor;
  return below >= std::max(traits.least, 1) || above > traits.most ? below : above;
}

bool has(const std::vector<Dim>& sizes, const Expr& size) {
  return std::ranges::any_of(sizes, [&](const Dim& each) { return each->name == size->name; });
}

/// The extent at `position` is `slope * size + offset`.
struct Source {
  Dim size;
  size_t position = 0;
  int64_t slope = 1;
  Expr offset = {};
};

std::optional<Source> linear_source(const Dim& extent, size_t position, const std::vector<Dim>& bound) {
  std::vector<Dim> unknown = sizes_in({extent});
  std::erase_if(unknown, [&](const Dim& size) { return has(bound, size); });
  if (unknown.size() != 1) return std::nullopt;
  const Polynomial sum = Polynomial::of(extent);
  const int64_t slope = sum.coefficient(unknown[0]);
  const Expr offset = sum.without(unknown[0]).to_expr();
  if (slope <= 0 || slope > INT32_MAX || ir::uses(offset, unknown[0])) return std::nullopt;
  return Source{unknown[0], position, slope, offset};
}

std::vector<Source> sources_in(const std::vector<Dim>& declared) {
  std::vector<Source> sources;
  std::vector<Dim> bound;
  for (size_t i = 0; i < declared.size(); ++i) {
    if (declared[i]->op == Op::size && !has(bound, declared[i]))
      sources.push_back({bound.emplace_back(declared[i]), i});
  }
  for (size_t known = SIZE_MAX; known != bound.size();) {
    known = bound.size();
    for (size_t i = 0; i < declared.size(); ++i) {
      if (declared[i]->args.empty()) continue;
      if (const std::optional<Source> source = linear_source(declared[i], i, bound))
        bound.push_back(sources.emplace_back(*source).size);
    }
  }
  return sources;
}

}  // namespace

Expr with_likely_sizes(const Expr& expr) {
  return ir::rewrite(expr, [](const Expr& node) {
    return node->op == Op::size ? ir::integer(likely_value(node->traits)) : node;
  });
}

int64_t likely_extent(const Expr& extent) {
  if (const auto known = extent.as_integer()) return *known;
  return std::max<int64_t>(evaluate(with_likely_sizes(extent))->integer, 1);
}

Shape likely_shape(const std::vector<Dim>& shape) {
  Shape likely;
  likely.reserve(shape.size());
  for (const Dim& extent : shape) likely.push_back(likely_extent(extent));
  return likely;
}

bool is_made_of_sizes(const Expr& expr) {
  return is_pure_index(expr) &&
         !ir::contains(expr, [](const Expr& node) { return node->op == Op::variable; });
}

std::vector<Dim> sizes_in(const std::vector<Expr>& exprs) {
  std::vector<Dim> sizes;
  for (const Expr& expr : exprs) {
    ir::visit(expr, [&](const Expr& node) {
      if (node->op == Op::size && !has(sizes, node)) sizes.emplace_back(node);
    });
  }
  return sizes;
}

Expr condition_on(const Dim& size) {
  const SizeTraits& traits = size->traits;
  if (traits == SizeTraits{.likely = traits.likely}) return {};
  const Expr value = cast(f64, size);
  const Expr in_range = value >= traits.least && value <= traits.most;
  return traits.divisor == 1 ? in_range : in_range && value % traits.divisor == 0;
}

std::string to_string(const SizeTraits& traits) {
  std::string text;
  if (traits.most != INT32_MAX) {
    text = fmt::format("from {} to {}", traits.least, traits.most);
  } else if (traits.least > 0 || traits.divisor == 1) {
    text = fmt::format("at least {}", traits.least);
  }
  if (traits.divisor == 1) return text;
  return fmt::format("{}{}a multiple of {}", text, text.empty() ? "" : " and ", traits.divisor);
}

std::vector<Dim> sizes_bound_by(const std::vector<Dim>& declared) {
  std::vector<Dim> sizes;
  for (const Source& source : sources_in(declared)) sizes.push_back(source.size);
  return sizes;
}

ir::Substitution bind_sizes(const std::vector<Dim>& declared, const std::vector<Dim>& given) {
  ir::Substitution values;
  for (const auto& [size, position, slope, offset] : sources_in(declared)) {
    const Expr& extent = given.at(position);
    values[size] =
        offset.defined() ? Facts().simplify((extent - ir::substitute(offset, values)) / slope) : extent;
  }
  return values;
}

std::vector<Dim> extents_of(const std::vector<Tensor>& tensors) {
  std::vector<Dim> extents;
  for (const Tensor& tensor : tensors)
    extents.insert(extents.end(), tensor.shape().begin(), tensor.shape().end());
  return extents;
}

Dim with_sizes(const Dim& extent, const ir::Substitution& values) {
  return extent.as_integer() ? extent : Dim(Facts().simplify(ir::substitute(extent, values)));
}

std::vector<Dim> with_sizes(std::vector<Dim> shape, const ir::Substitution& values) {
  for (Dim& extent : shape) extent = with_sizes(extent, values);
  return shape;
}

}  // namespace weft
