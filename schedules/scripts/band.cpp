// Joins a script's loops into nests, and turns those back into statements.

#include "scripts/band.h"

#include <algorithm>
#include <ranges>

#include "lowering/loop_builder.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft::scripts {
namespace {

// A vectorized or unrolled loop is taken whole up to this extent. Beyond, it is split by one of the next two.
constexpr int longest_whole_loop = 64;
constexpr int default_lanes = 16;
constexpr int default_unrolled = 8;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw IllegalEdit{fmt::format(format, std::forward<Args>(args)...)};
}

bool needs_constant_extent(const Loop& loop) {
  return loop.kind == LoopKind::vectorized || loop.kind == LoopKind::unrolled;
}

const char* directive_for(LoopKind kind) {
  if (kind == LoopKind::parallel) return "parallel";
  return kind == LoopKind::vectorized ? "vectorize" : "unroll";
}

Stmt wrapped_in(const std::vector<Stmt>& wrappers, Stmt body) {
  for (const Stmt& wrapper : wrappers | std::views::reverse) {
    if (const auto* let = wrapper.as<stmt::Let>()) {
      body = Stmt(stmt::Let{let->variable, let->value, body}, wrapper->where);
    } else {
      body = Stmt(stmt::If{wrapper.as<stmt::If>()->condition, body}, wrapper->where);
    }
  }
  return body;
}

bool bounds_use(const NestAxis& axis, const Expr& variable) {
  return ir::uses(axis.begin, variable) || ir::uses(axis.extent, variable);
}

// A read that moves into the inner loop is made again in each of its iterations.
void require_unchanged_reads(const std::vector<Stmt>& sunk, const Stmt& nest) {
  const std::vector<Access> accesses = accesses_in(nest);
  for (const Access& read : accesses_in(wrapped_in(sunk, stmt::Block{}))) {
    for (const Access& write : accesses) {
      if (!write.writes || write.element->tensor != read.element->tensor) continue;
      refuse("'{}' is read between the loops (at {}) and written inside them (at {})",
             read.element->tensor.name(), weft::to_string(read.where), weft::to_string(write.where));
    }
  }
}

}  // namespace

Stmt guarded_body(const Stmt& statement) {
  if (const auto* let = statement.as<stmt::Let>()) return let->body;
  const auto* branch = statement.as<stmt::If>();
  return branch != nullptr && !branch->otherwise.defined() ? branch->then : Stmt();
}

Band::Band(const Stmt& loop, const std::string& script, const LoopRecords& records)
    : origin_(loop), body_(loop.as<stmt::For>()->body) {
  const stmt::For& recorded = *loop.as<stmt::For>();
  const auto record = records.find(recorded.counter);
  nest_.owner = script;
  nest_.fusion_may_keep_a_name = true;
  Loop& own = nest_.loops.emplace_back(record == records.end() ? Loop{.name = recorded.counter->name}
                                                               : record->second);
  const std::string& name = own.name;
  own.kind = recorded.kind;
  if (own.kind_directive.name.empty())
    own.kind_directive = {directive_for(recorded.kind), script, {name}, {}, loop->where};
  // The arithmetic of splits needs index expressions, so a bound that is data gets a variable.
  const auto as_index = [&](const Expr& bound, const char* suffix) {
    if (bound->is_index) return bound;
    Expr variable = ir::index_variable(name + suffix);
    hoisted_.emplace_back(stmt::Let{variable, bound, {}}, loop->where);
    return variable;
  };
  axes_ = {{name, recorded.counter, as_index(recorded.begin, ".first"),
            as_index(Facts().simplify(max(recorded.extent, 0)), ".count")}};
}

void Band::require_no_break() const {
  const Stmt jump = find_jump(body_);
  if (!jump.defined()) return;
  const std::string place = jump->where.line() == 0 ? "" : " at " + weft::to_string(jump->where);
  refuse("the break{} leaves loop '{}' early", place, written_name(axes_.back().name));
}

void Band::join(const std::vector<Stmt>& between, const Band& inner) {
  require_no_break();
  inner.require_no_break();
  std::vector<Expr> varying;
  for (const NestAxis& axis : axes_) varying.push_back(axis.variable);
  for (const Stmt& wrapper : sunk_) {
    if (const auto* let = wrapper.as<stmt::Let>()) varying.push_back(let->variable);
  }
  const auto varies = [&](const Expr& node) {
    return node->op == Op::load ||
           std::ranges::any_of(varying, [&](const Expr& each) { return ir::same(each, node); });
  };
  for (const auto* wrappers : {&between, &inner.hoisted_}) {
    for (const Stmt& wrapper : *wrappers) {
      const auto* let = wrapper.as<stmt::Let>();
      const bool sinks = let == nullptr || ir::contains(let->value, varies);
      (sinks ? sunk_ : hoisted_).push_back(wrapper);
      if (let != nullptr && sinks) varying.push_back(let->variable);
    }
  }
  for (const NestAxis& axis : inner.axes_) {
    for (const Expr& bound_inside : varying | std::views::drop(axes_.size())) {
      if (bounds_use(axis, bound_inside))
        refuse("the bounds of loop '{}' are read inside loop '{}'", written_name(axis.name),
               nest_.loops.front().name);
    }
  }
  require_unchanged_reads(sunk_, origin_);

  for (const Loop& loop : inner.nest_.loops) {
    if (nest_.has_loop(loop.name)) refuse("two of the loops are named '{}'", loop.name);
    nest_.loops.push_back(loop);
  }
  std::ranges::copy(inner.nest_.relations, std::back_inserter(nest_.relations));
  std::ranges::copy(inner.axes_, std::back_inserter(axes_));
  std::ranges::copy(inner.sunk_, std::back_inserter(sunk_));
  body_ = inner.body_;
}

void Band::edit(const std::function<void(LoopNest&)>& change) {
  const size_t relation = nest_.relations.size();
  change(nest_);
  if (nest_.relations.size() > relation) {
    require_no_break();
    retire_names(relation);
    if (!nest_.relations.back().is_split()) check_fusion(nest_.relations.back());
  }
  check_bounds_order();
}

void Band::retire_names(size_t relation) {
  for (std::string& name : nest_.relations[relation].from) {
    const std::string retired =
        fmt::format("{}{}{}.{}", name, retired_mark, axes_[0].variable->serial, relation);
    for (size_t earlier = 0; earlier < relation; ++earlier)
      std::ranges::replace(nest_.relations[earlier].to, name, retired);
    for (NestAxis& axis : axes_) {
      if (axis.name == name) axis.name = retired;
    }
    name = retired;
  }
}

void Band::check_fusion(const LoopRelation& fusion) const {
  const LoopValues values(nest_, axes_);
  const auto is_variable = [](const Expr& node) { return node->op == Op::variable; };
  double most_iterations = 1;
  for (const std::string& part : fusion.from) {
    const Expr extent = Facts().simplify(values.extent(part));
    if (ir::contains(extent, is_variable))
      refuse("the bounds of loop '{}' depend on data or on another loop", written_name(part));
    most_iterations *= static_cast<double>(extent.as_integer().value_or(1));
    if (most_iterations > max_elements) refuse("the loop would have more than {} iterations", max_elements);
  }
}

void Band::check_bounds_order() const {
  for (const NestAxis& inner : axes_) {
    for (const NestAxis& outer : axes_) {
      if (!bounds_use(inner, outer.variable)) continue;
      if (std::ranges::max(nest_.positions_of(outer.name)) < std::ranges::min(nest_.positions_of(inner.name)))
        continue;
      refuse("the bounds of loop '{}' depend on '{}', so it must stay inside that loop",
             written_name(inner.name), written_name(outer.name));
    }
  }
}

// AVX2 has no masks for elements under four bytes. A serial tail is then faster, unless it holds loops.
bool Band::masks_tails() const {
  bool has_narrow_elements = false;
  for_each_load(body_, [&](const Expr& load, const Path&) {
    has_narrow_elements |= load->tensor.rank() > 0 && size_in_bytes(load.dtype()) < 4;
  });
  return !has_narrow_elements || has_loop(body_);
}

LoopNest::Names Band::split_long_loops() {
  LoopNest::Names names;
  for (const Loop& loop : std::vector(nest_.loops)) {
    if (!needs_constant_extent(loop)) continue;
    const Expr extent = Facts().simplify(LoopValues(nest_, axes_).extent(loop.name));
    const bool may_vary = loop.kind == LoopKind::vectorized && has_loop(body_);
    if ((may_vary || extent.as_integer()) && Facts().at_most(extent, longest_whole_loop)) continue;
    const int factor = loop.kind == LoopKind::vectorized ? default_lanes : default_unrolled;
    edit([&](LoopNest& nest) { nest.split(loop.name, factor, loop.kind_directive); });
    names.push_back(loop.name);
  }
  return names;
}

void Band::rewrite_between(const std::function<Expr(const Expr&)>& rule) {
  for (Stmt& wrapper : sunk_) wrapper = ir::map_parts(wrapper, rule, std::identity());
}

Stmt Band::around(const Stmt& body, Form form, const OnLoop& on_loop) const {
  if (is_as_recorded() && (form != Form::lowered || !needs_constant_extent(nest_.loops[0]))) {
    stmt::For loop = *origin_.as<stmt::For>();
    loop.kind = nest_.loops[0].kind;
    loop.body = body;
    on_loop(loop.counter, nest_.loops[0]);
    return {loop, origin_->where};
  }
  const Stmt inside = wrapped_in(sunk_, body);
  const std::function<Stmt(size_t, const NestPoint&)> from_loop = [&](size_t depth,
                                                                      const NestPoint& at) -> Stmt {
    if (depth > 0) on_loop(at.counter, nest_.loops[depth - 1]);
    if (depth == nest_.loops.size()) return ir::substitute(inside, at.values.axis_values());
    const Loop& loop = nest_.loops[depth];
    const auto next = [&](const NestPoint& within) { return from_loop(depth + 1, within); };
    if (form == Form::lowered) return build_loop(loop, at, next);
    // The others want the loop once, with its kind, whatever its extent.
    const Stmt serial = build_loop({.name = loop.name}, at, next);
    if (!serial.defined()) return {};
    stmt::For marked = *serial.as<stmt::For>();
    if (!at.around.in_rare_tail || marked.extent.as_integer() ||
        (loop.kind == LoopKind::vectorized && masks_tails()))
      marked.kind = loop.kind;
    return {marked, origin_->where};
  };
  // A script's body may be large, so a tail gets a copy of it only where a vector or unrolling needs one.
  LoopNest nest = nest_;
  for (LoopRelation& relation : nest.relations) {
    const auto is_constant_loop = [&](size_t position) {
      return needs_constant_extent(nest.loops[position]);
    };
    relation.guards_tail = form == Form::for_analysis ||
                           (form == Form::lowered &&
                            std::ranges::none_of(nest.positions_of(relation.to.back()), is_constant_loop));
  }
  const LoopValues values(nest, axes_);
  std::vector<Stmt> statements;
  for (const LoopRelation& relation : nest.relations)
    statements.push_back(values.overflow_check(relation, origin_->where));
  statements.push_back(
      from_loop(0, {{.keeps_single_iterations = true, .masks_tails = masks_tails()}, values}));
  return wrapped_in(hoisted_, ir::sequence(statements));
}

Stmt Band::for_analysis(const Stmt& body, std::vector<Expr>& counters) const {
  return around(body, Form::for_analysis,
                [&](const Expr& counter, const Loop& /*loop*/) { counters.push_back(counter); });
}

Stmt Band::committed(const Stmt& body, LoopRecords& records) const {
  return around(body, Form::committed,
                [&](const Expr& counter, const Loop& loop) { records[counter] = loop; });
}

Stmt Band::lowered(const Stmt& body, LoopRecords& records) const {
  Band band = *this;
  const LoopNest::Names long_loops = band.split_long_loops();
  return band.around(body, Form::lowered, [&](const Expr& counter, Loop loop) {
    // The schedule knows the iterations of a long loop by that loop's name.
    for (const std::string& name : long_loops) {
      if (loop.name == name + ".inner") loop.name = name;
    }
    records[counter] = std::move(loop);
  });
}

}  // namespace weft::scripts
