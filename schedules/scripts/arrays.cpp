// Caches, reorders and pins the arrays of a script, as edits to its statements.

#include "scripts/arrays.h"

#include <numeric>

#include "dependences/accesses.h"
#include "directives/table.h"
#include "lowering/region.h"
#include "weft/dsl/stage_parts.h"

namespace weft::scripts {
namespace {

Stmt with_accesses(const Stmt& body, const Tensor& array,
                   const std::function<Expr(const Expr& load)>& replace) {
  return ir::rewrite_exprs(body, [&](const Expr& node) {
    return node->op == Op::load && node->tensor == array ? replace(node) : node;
  });
}

Stmt with_cache_of(const Stmt& body, const Facts& facts, const Tensor& array, const std::string& name) {
  const auto bounds =
      accessed_bounds(body, facts, AccessKind::any, [&](const Tensor& each) { return each == array; });
  Region region;
  std::vector<Expr> shape;
  std::vector<Expr> extents;
  for (size_t axis = 0; axis < array.rank(); ++axis) {
    const Span& span = region.emplace_back(span_within((*bounds)[axis], array.dim(axis), facts));
    shape.push_back(span.capacity);
    extents.push_back(span.extent);
  }
  const Tensor cache = ir::storage(name, array.dtype(), shape, array.stage()->where);
  const auto copy = [&](bool is_inward) {
    return fill_loops(is_inward ? cache : array, extents, [&](const std::vector<Expr>& at) {
      std::vector<Expr> indices = at;
      for (size_t axis = 0; axis < at.size(); ++axis) indices[axis] = region[axis].begin + at[axis];
      return Stmt(is_inward ? stmt::Store{cache, at, ir::load(array, indices)}
                            : stmt::Store{array, indices, ir::load(cache, at)},
                  array.stage()->where);
    });
  };
  const Stmt work = with_accesses(body, array, [&](const Expr& load) {
    std::vector<Expr> indices = load->args;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      if (region[axis].begin.as_integer() != 0)
        indices[axis] = facts.simplify(indices[axis] - region[axis].begin);
    }
    return ir::load(cache, indices, load->where);
  });
  const auto writes_it = [&](const Access& each) { return each.writes && each.element->tensor == array; };
  const Stmt back = std::ranges::any_of(accesses_in(body), writes_it) ? copy(false) : Stmt();
  return stmt::Allocate{cache, Memory::automatic, ir::sequence({copy(true), work, back})};
}

Stmt with_allocations(const Stmt& body, const TensorTest& is_wanted, const Directive& directive,
                      const std::function<stmt::Allocate(stmt::Allocate)>& edit) {
  bool has_found = false;
  const Stmt result = ir::rewrite(body, [&](const Stmt& statement) {
    const auto* allocation = statement.as<stmt::Allocate>();
    if (allocation == nullptr || !is_wanted(allocation->tensor)) return statement;
    has_found = true;
    return Stmt(edit(*allocation), statement->where);
  });
  if (!has_found) {
    refuse(directive,
           "'{}' is not scratch, so others read it as it is. cache_write gives an output an array of the "
           "script's own",
           directive.stage);
  }
  return result;
}

}  // namespace

bool is_named(const Tensor& array, const std::string& script, const std::string& name) {
  return name == array.name() || name == script + "." + array.name();
}

Stmt with_cache(const Stmt& body, const Facts& facts, const TensorTest& is_wanted, const std::string& cache) {
  // A tail has a copy of its own, so that the extents of both are constant.
  if (const auto* branch = body.as<stmt::If>(); branch != nullptr && is_pure_index(branch->condition)) {
    return ir::map_parts(body, facts, std::identity(), [&](const Stmt& arm, const Facts& known) {
      return with_cache(arm, known, is_wanted, cache);
    });
  }
  std::vector<Tensor> passed;
  ir::visit(body, [&](const Stmt& each) {
    if (const auto* allocation = each.as<stmt::Allocate>()) passed.push_back(allocation->tensor);
  });
  Stmt result = body;
  for (const Access& access : accesses_in(body)) {
    const Tensor& array = access.element->tensor;
    if (!is_wanted(array) || contains(passed, array)) continue;
    passed.push_back(array);
    result = with_cache_of(result, facts, array, cache);
  }
  return result;
}

Stmt with_storage_order(const Stmt& body, const TensorTest& is_wanted, const Directive& directive) {
  return with_allocations(body, is_wanted, directive, [&](stmt::Allocate allocation) {
    const Tensor old = allocation.tensor;
    std::vector<size_t> order(old.rank());
    std::iota(order.begin(), order.end(), 0);
    std::vector<std::string> names;
    for (const size_t axis : order) names.push_back(fmt::format("i{}", axis));
    order = reordered_axes(order, names, directive);
    const auto permuted = [&](const auto& items) {
      std::vector<Expr> result;
      for (const size_t axis : order) result.push_back(items[axis]);
      return result;
    };
    allocation.tensor = ir::storage(old.name(), old.dtype(), permuted(old.shape()), old.stage()->where);
    allocation.body = with_accesses(allocation.body, old, [&](const Expr& load) {
      return ir::load(allocation.tensor, permuted(load->args), load->where);
    });
    return allocation;
  });
}

Stmt with_registers(const Stmt& body, const TensorTest& is_wanted, const Directive& directive) {
  return with_allocations(body, is_wanted, directive, [&](stmt::Allocate allocation) {
    int64_t bytes = size_in_bytes(allocation.tensor.dtype());
    for (const Dim& extent : allocation.tensor.shape())
      bytes = std::min(bytes * extent.as_integer().value_or(max_elements), max_elements);
    if (bytes > most_register_bytes) {
      refuse(directive, "'{}' must have a constant size, of at most {} bytes", directive.stage,
             most_register_bytes);
    }
    allocation.memory = Memory::registers;
    return allocation;
  });
}

}  // namespace weft::scripts
